"""The page's terms, each of which is explained where it first appears."""

import re
from collections.abc import Iterable

from keras_pcs.report.text.rows import MEANINGS

# The term, a pattern that finds it, and its meaning.
_TERMS = [
    (
        "Calibration",
        r"[Cc]alibrat",
        "A model is calibrated if it is right as often as it says: of the cases that it puts at "
        "80%, 80% come true. To calibrate it is to correct its probabilities, without training "
        "it again. That is cheap, so anything more has to beat calibration alone.",
    ),
    (
        "The search",
        r"\bsearch\b",
        "It builds several variants of the trained model, and picks one. That one is the result, "
        "and it is the model that this page is about.",
    ),
    ("Your model", r"[Yy]our (own )?model", "The network as it was trained, before the search."),
    ("Network", r"\bnetworks?\b", "The model. Its weights are the numbers that training sets."),
    ("Class", r"\bclass(es)?\b", "One of the answers that the model chooses among."),
    ("Epoch", r"\bepochs?\b", "One pass of training over the data."),
    (
        "Validation data",
        r"validation data",
        "Samples that were kept out of the first training. The search uses them to calibrate and "
        "to choose, so the last word belongs to fresh data.",
    ),
    ("Holdout", r"\bholdout\b", "Samples that were set aside only to judge the result."),
    (
        "Log loss",
        r"[Ll]og loss|\bNLL\b",
        "A score for probabilities, which the tables call NLL. Lower is better. It is low only if "
        "a model is often right, and is unsure when it is wrong.",
    ),
    ("Sample", r"\bsamples?\b", "One case for which the true answer is known."),
    (
        "Groups",
        r"\d groups\b",
        "Samples that belong together, such as those of one person or one day. They are less "
        "evidence than as many unrelated ones, and every range here allows for that.",
    ),
    (
        "Free alternatives",
        r"[Ff]ree alternative",
        "Simple ways to improve a model, which take next to no computing: going back to an "
        "earlier epoch, or "
        "averaging several.",
    ),
    (
        "Points",
        r"\d points\b",
        "Percentage points. A model that says 80% of things that happen 75% of the time is off by "
        "5 points. Low and high probabilities are checked apart, so the figure can be larger than "
        "the gap between two averages. It matters from 2 points on, or less for something rare.",
    ),
    (
        "Decision",
        r"[Dd]ecisions?\b",
        "The answer that the model finds likeliest; for a yes or no, it is yes above 50%. The "
        "error rate is the share of decisions that are wrong.",
    ),
    (
        "Recall",
        r"\b[Rr]ecall\b",
        "Of the samples that truly are of one class, the share that the model puts in that class.",
    ),
    (
        "Threshold",
        r"[Tt]hresholds?\b",
        "The probability from which a class is chosen. Moving it trades misses for false alarms.",
    ),
    ("Top class", r"\btop class\b", "The class to which the model gives the highest probability."),
    (
        "Slope",
        r"\bslope\b",
        "Below 1, the probabilities are too near to 0% and 100%. Above 1, they are too timid.",
    ),
    (
        "Baseline",
        r"\b[Bb]aseline\b",
        "Your model after calibration alone, which is what you would have without the search.",
    ),
    (
        "95% interval",
        r"\bintervals?\b|95% range",
        "The range of figures that these samples leave open. Other samples would give a somewhat "
        "different figure, and the fewer there are, the wider is the range.",
    ),
    ("Brier", r"\bBrier\b", "The mean squared error of the probabilities. Lower is better."),
    (
        "ECE",
        r"\bECE\b",
        "Expected calibration error: the average gap, in points, between how sure the model is and "
        "how often it is right. Chance keeps it above zero even for a perfect model.",
    ),
    (
        "AUROC",
        r"\bAUROC\b",
        "How often a sample of a class gets a higher probability than one that is not of it. "
        "Guessing gives 0.5, and 1 is perfect.",
    ),
    (
        "Average precision",
        r"average precision",
        "The share of the samples ranked highest for a class that truly are of it. 1 is perfect.",
    ),
    (
        "F1",
        r"\bF1\b",
        "A score of decisions that counts both misses and false alarms. Higher is better. Macro F1 "
        "is its mean over the labels, and micro F1 pools them.",
    ),
    (
        "IoU",
        r"\bIoU\b",
        "The overlap of what is predicted to be of a class with what truly is. Higher is better.",
    ),
    ("Budget", r"\bbudget\b", "Computing time for further training, counted in epochs."),
    ("Learning rate", r"learning rate", "The size of the steps that training takes."),
    (
        "Cycle",
        r"\bcycles?\b",
        "One stretch of further training. A probe is a short try, training on continues the "
        "model, a sibling is a second network trained anew, and a student learns from several.",
    ),
    (
        "Perturbation",
        r"\bperturbation\b",
        "A small random change to each training sample, such as shifting an image.",
    ),
    ("Trial", r"\btrials\b", "One try at choosing an epoch for each part, or block, of a network."),
    (
        "Scaling",
        r"\b(temperature|matrix) scaling\b",
        "The kinds of calibration. A temperature above 1 makes every prediction less sure. A bias "
        "or a matrix also corrects single classes, and a floor keeps probabilities above zero.",
    ),
    ("Fingerprint", r"\bFingerprints\b", "A code that changes if the weights or the data do."),
]


class Glossary:
    """Remembers what one page has explained so far."""

    def __init__(self) -> None:
        self._terms, self._rows = list(_TERMS), dict(MEANINGS)

    def new_in(self, *texts: str) -> list[tuple[str, str]]:
        """Returns the terms that these texts are the first to use, in order, with meanings."""
        text = "\n".join(texts)
        found = [(m.start(), term) for term in self._terms if (m := re.search(term[1], text))]
        for _, term in found:
            self._terms.remove(term)
        return [(word, meaning) for _, (word, _, meaning) in sorted(found)]

    def new_rows(self, names: Iterable[str]) -> list[tuple[str, str]]:
        """Returns the same for the names of rows."""
        new = [(name, self._rows.pop(name)) for name in names if name in self._rows]
        return [(name, f"{meaning[0].upper()}{meaning[1:]}.") for name, meaning in new]

"""Tests whether probabilities can be taken at their word.

Each test is about one event, such as "the label is class 3" or "the top class is right". It sums
(happened - stated) times a factor that depends only on what was stated. If the probabilities are
true, that sum has mean zero and a known variance, and Bennett's inequality bounds its tails. A
normal approximation would raise false alarms wherever few events are expected.
"""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
from scipy import optimize, special

from keras_pcs.report.compare import units
from keras_pcs.scoring.nll import sigmoid_losses
from keras_pcs.scoring.predictions import Predictions

LEVEL = 0.05

_EDGES = np.array([0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98])
# One sample can move the slope's sum by its log-odds, and the bound loosens with the largest.
_MOST_LOG_ODDS = 4.0
# An average error matters from two points on, or from this share of a rare event's rate.
_MATTERS, _MATTERS_IF_RARE = 0.02, 0.25
_POWER = 2.5  # Samples that could hide so many times that cannot tell.
_FEWEST_UNITS, _MIXED = 5, 0.8
_STUDENT_MARGIN = 1.0  # In nats, for sums that are skewed.


class Subject(NamedTuple):
    """What an event is about.

    Attributes:
        kind: "any label" pools the labels of a multi-label output.
        number: That of the class or label, within its output.
        output: The output's name, where there are several.
        offset: How many classes or labels the outputs before it have.
    """

    kind: Literal["top class", "class", "any label", "label"]
    number: int = 1
    output: str | None = None
    offset: int = 0


@dataclass(frozen=True)
class Event:
    """The probability that each sample was given of something, and whether that happened."""

    subject: Subject
    stated: np.ndarray
    happened: np.ndarray
    weights: np.ndarray

    @property
    def error(self) -> float:
        """How far the probabilities are off on average, over a few bands."""
        gaps = self.weights * (self.happened - self.stated)
        by_band = np.bincount(np.searchsorted(_EDGES, self.stated), gaps)
        return float(np.abs(by_band).sum() / self.weights.sum())

    @property
    def tolerance(self) -> float:
        """The average error from which it matters."""
        is_top = self.subject.kind == "top class"
        rate = min(max(self.means()), 1 - min(self.means()))
        return _MATTERS if is_top else min(_MATTERS, _MATTERS_IF_RARE * rate)

    def means(self, among: np.ndarray | slice = slice(None)) -> tuple[float, float]:
        """Returns the mean prediction and the observed rate."""
        stated, observed = (
            float(np.average(x[among], weights=self.weights[among]))
            for x in (self.stated, self.happened)
        )
        return stated, observed

    def slope(self) -> float:
        """Returns the slope of a logistic regression of the outcomes on the stated log-odds."""
        x = special.logit(np.clip(self.stated, 1e-7, 1 - 1e-7))
        shares = self.weights / self.weights.sum()
        centred = x - (shares * x).sum()

        def loss(line: np.ndarray) -> tuple[float, np.ndarray]:
            z = x + line[0] + line[1] * centred
            gaps = shares * (special.expit(z) - self.happened)
            value = (shares * sigmoid_losses(z, self.happened)).sum()
            return value, np.array([gaps.sum(), (gaps * centred).sum()])

        limits = [(-50, 50), (-10, 9)]  # Outcomes that the log-odds separate have no best line.
        return 1 + float(optimize.minimize(loss, [0, 0], jac=True, bounds=limits, tol=1e-10).x[1])


def main_subject(p: Predictions) -> Subject:
    """Returns the yes of a yes or no, and otherwise that the top class is right."""
    if p.num_classes > 2 or p.has_several_outputs:
        return Subject("top class")
    return Subject("any label" if p.is_multi_label else "class")


def main_event(p: Predictions) -> Event:
    """Returns the event of the `main_subject`."""
    if (subject := main_subject(p)).kind == "top class":
        return Event(subject, p.confidences, p.correct, p.weights)
    return Event(subject, p.probabilities[:, 1].copy(), p.labels == 1, p.weights)


class Fault(NamedTuple):
    """An event that is clearly misjudged.

    Attributes:
        subject: The event's.
        error: The event's.
        tolerance: The event's.
        means: The mean prediction and the observed rate, within the `band` if there is one.
        band: The range of probabilities in which it was found, if it was found only there.
        slope: The event's, if that is what is wrong.
    """

    subject: Subject
    error: float
    tolerance: float
    means: tuple[float, float]
    band: tuple[float, float] | None = None
    slope: float | None = None

    @property
    def matters(self) -> bool:
        """Whether it is too large to ignore."""
        return self.error > self.tolerance


class Assessment(NamedTuple):
    """What the tests found, in the one form from which every sentence about it is made.

    Attributes:
        faults: The clearest first.
        size: The average error of the worst of those. If there is none, the largest error in the
            mean prediction that these samples leave open.
        matters: Whether that is too large to ignore. Without faults, the samples then cannot tell.
    """

    faults: list[Fault]
    size: float
    matters: bool

    @property
    def is_off(self) -> bool:
        """Whether there is a clear fault that matters."""
        return bool(self.faults) and self.matters

    @property
    def is_small(self) -> bool:
        """Whether the size matters only for a rare event."""
        return self.size < _MATTERS


def assess(p: Predictions, unexplained: float = 0) -> Assessment:
    """Tests the probabilities. `unexplained` is their ECE, if that is above what chance gives."""
    if faults := find_faults(p):
        worst = max(faults, key=lambda fault: fault.error / max(fault.tolerance, 1e-12))
        return Assessment(faults, worst.error, worst.matters)
    event = main_event(p)
    shares, gaps = event.weights / event.weights.sum(), event.happened - event.stated
    by_unit = np.bincount(units.numbers(p), shares * (gaps - shares @ gaps))
    variance = max(by_unit @ by_unit, shares**2 @ (event.stated * (1 - event.stated)))
    factor = special.stdtrit(max(units.count(p) - 1, 1), 1 - LEVEL / 2)
    # Even samples without a single mistake leave room for three.
    margin = max(
        factor * np.sqrt(variance * p.redundancy), 3 / units.effective_count(p) * p.is_plain
    )
    size = float(min(max(abs(shares @ gaps) + margin, unexplained), 1))
    return Assessment([], size, size > _POWER * event.tolerance or unexplained > _MATTERS)


def find_faults(p: Predictions, level: float = LEVEL) -> list[Fault]:
    """Returns the events that are clearly misjudged, the clearest first.

    True probabilities get any fault at all with a chance of at most `level`.
    """
    found = []
    numbers_of = functools.lru_cache(1)(lambda q: None if q.units is None else units.numbers(q))
    for event, share, own in _events(p):
        mean, slope, bands = (x / p.redundancy for x in _evidence(event, numbers_of(own)))
        # The three kinds of test share the event's part of the level, and each test has two tails.
        needed = np.log(6 / (level * share))
        band = int(bands.argmax())
        if mean > needed:
            found.append((mean, _fault(event)))
        elif slope > needed:
            found.append((slope, _fault(event)._replace(slope=event.slope())))
        elif bands[band] > needed + np.log(len(bands)):
            low, high = np.r_[0, _EDGES, 1][band : band + 2]
            means = event.means(np.searchsorted(_EDGES, event.stated) == band)
            found.append((bands[band], _fault(event)._replace(means=means, band=(low, high))))
    return [fault for _, fault in sorted(found, key=lambda pair: -pair[0])]


def _fault(event: Event) -> Fault:
    return Fault(event.subject, event.error, event.tolerance, event.means())


def _events(p: Predictions) -> Iterator[tuple[Event, float, Predictions]]:
    """Yields each event with its share of the level, and the predictions that it is about."""
    offset = 0
    for name, output in zip(p.output_names, p.by_output(), strict=True):
        for event, share, own in _events_of_an_output(output) if output.weights.any() else ():
            subject = event.subject._replace(output=name, offset=offset)
            yield replace(event, subject=subject), share / len(p.parts), own
        offset += output.width


def _events_of_an_output(p: Predictions) -> Iterator[tuple[Event, float, Predictions]]:
    count = p.num_classes
    if p.is_multi_label:
        yield main_event(p), 0.5, p
        for k, own in enumerate(labels := p.by_label()):
            if own.weights.any():
                yield replace(main_event(own), subject=Subject("label", k)), 0.5 / len(labels), own
    else:
        yield main_event(p), 1 if count == 2 else 0.5, p
        scored = p.scored_classes
        for k, stated in enumerate(p.each_class() if count > 2 else ()):
            if scored[k]:
                yield Event(Subject("class", k), stated, p.labels == k, p.weights), 0.5 / count, p


def _evidence(event: Event, numbers: np.ndarray | None) -> list[np.ndarray]:
    """Returns -log of a bound on the chance of the mean, the slope, and each band's mean."""
    stated, weights = np.clip(event.stated, 1e-12, 1 - 1e-12), event.weights / event.weights.max()
    gaps, variances = event.happened - stated, stated * (1 - stated)
    odds = np.clip(np.log(stated / (1 - stated)), -_MOST_LOG_ODDS, _MOST_LOG_ODDS)
    odds -= np.average(odds, weights=weights * variances)  # A wrong mean is then no wrong slope.

    def bound(factors: np.ndarray, cells: np.ndarray, size: int) -> np.ndarray:
        terms, jump = factors * gaps, max(np.abs(factors).max(), 1e-6)
        total = np.abs(np.bincount(cells, terms, size))
        variance = np.maximum(np.bincount(cells, factors**2 * variances, size), 1e-30)
        ratio = jump * total / variance
        exponent = variance / jump**2 * ((1 + ratio) * np.log1p(ratio) - ratio)
        if numbers is None:
            return exponent
        # Samples of one unit that err together are less evidence. Ten copies count as one.
        sums, sizes, events, spreads = (
            np.bincount(numbers * size + cells, x, (numbers.max() + 1) * size).reshape(-1, size)
            for x in (terms, None, event.happened, factors**2 * variances)
        )
        apart = np.maximum(np.bincount(cells, terms**2, size), 1e-300)
        discounted = exponent / np.maximum(np.square(sums).sum(axis=0) / apart, 1)
        # That takes a fault which all units share for their erring together. Units that each hold
        # both outcomes have sums that are near enough to normal for Student's test, which does not.
        count, mixed = (
            np.count_nonzero(sizes, axis=0),
            ((events > 0) & (events < sizes)).sum(axis=0),
        )
        own = spreads / variance
        residuals = np.square(sums - own * sums.sum(axis=0)).sum(axis=0)
        freedom = np.maximum(1 / np.maximum(np.square(own).sum(axis=0), 1e-30) - 1, 1)
        ratios = total / np.sqrt(np.maximum(residuals * (1 + 1 / freedom), 1e-300))
        student = -np.log(np.maximum(special.stdtr(freedom, -ratios), 1e-300)) - _STUDENT_MARGIN
        usable = (count >= _FEWEST_UNITS) & (mixed >= _MIXED * count)
        return np.maximum(discounted, np.minimum(exponent, student) * usable)

    whole, bands = np.zeros(len(gaps), int), np.searchsorted(_EDGES, event.stated)
    mean, slope = (bound(factors, whole, 1)[0] for factors in (weights, weights * odds))
    return [mean, slope, bound(weights, bands, len(_EDGES) + 1)]

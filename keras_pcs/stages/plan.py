"""What a search runs, how much work that is, and why anything is left out.

`plan` reads no data, no clock and no device, so the same facts always give the same candidates.
Work is counted in samples that go through the network.
"""

import dataclasses
import math
import sys
from typing import NamedTuple

from keras_pcs.engine.training import TRAINING_COST
from keras_pcs.stages.baselines import EarlyStopping, GreedyAverage, OwnModel, PlainAverage
from keras_pcs.stages.blend.polishing import Polishing
from keras_pcs.stages.blend.stage import Blend
from keras_pcs.stages.cool_down import CoolDown
from keras_pcs.stages.heat import Heat
from keras_pcs.stages.stage import Stage
from keras_pcs.stages.trials import Finalist, Trials
from keras_pcs.study.settings import SearchSettings
from keras_pcs.study.study import Recipe

# A run is well trained if it has so many training samples, and so many for each validation sample,
# and needs no higher a temperature. Such runs have gained from the cool-down alone.
_PLENTY, _RATIO, _OVERFITTED = 20_000, 5, 1.5
USUAL_TRIALS, _FEW_TRIALS = 30, 10
# A shorter cool-down gains less. It never takes more than this share of the user's own training.
_COOL_DOWN_EPOCHS, _LONGEST_SHARE = 3, 0.25
# Samples or groups, below which no weight is fitted to validation labels.
_FEWEST_UNITS, _FEWEST_LARGE_UNITS = 64, 16
# Into how many sets of weights the blend averages neighbouring epochs.
_MOST_SETS, _FEWEST_SETS = 12, 6
_BLEND_PASSES = 17  # Over the validation data, to polish and to judge its copies.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Facts:
    """What is known before anything runs.

    Attributes:
        settings: What the user asked for.
        last_epoch: How long they trained.
        predecessors: How many are stored.
        combinations: How many different trials there can be.
        logged_stops: How many epochs were the best by a figure that `fit` logged.
        weight_bytes: The size of each trainable weight that changed in training.
        error: That of the user's model, after calibration.
        temperature: The one that it needs.
        training_samples: In one epoch.
        samples: The validation samples that rank the candidates.
        batch_size: Theirs.
        units: How many of them are independent and have a weight.
        grouped: Whether those units are groups.
        tangled: Whether there are groups that could not be told apart.
        one_label: Whether each sample has one hard label.
        worth: As how many samples one counts in an estimate. It is more for an image's pixels.
        trainable: Whether they can be given the form of a training batch.
        judged: Whether the choice of the result allows for luck, as it does unless `holdout=None`.
        held_out: Whether a holdout was set aside.
    """

    settings: SearchSettings
    last_epoch: float
    predecessors: int
    combinations: int
    logged_stops: int
    weight_bytes: tuple[int, ...]
    error: float
    temperature: float
    training_samples: int
    samples: int
    batch_size: int
    units: int
    grouped: bool
    tangled: bool
    one_label: bool
    worth: int
    trainable: bool
    judged: bool
    held_out: bool


class Budget(NamedTuple):
    """How far the search is to go.

    Attributes:
        trials: How many in all, if the user said.
        seconds: For how long trials may still start, if the user set a limit.
        trials_done: How many the journal has.
    """

    trials: int | None = None
    seconds: float | None = None
    trials_done: int = 0


class Planned(NamedTuple):
    """A stage in a plan.

    Attributes:
        stage: Its settings.
        work: A guess at its samples. It is infinite where only the clock ends it.
        skipped: Why it does not run, as the end of "skipped, because".
        note: What the summary says was left out, if the user did not ask for that.
    """

    stage: Stage
    work: float = 0
    skipped: str | None = None
    note: str | None = None


class Plan(NamedTuple):
    """The steps, in the order in which they run. A budget changes no stage's recipe."""

    steps: list[Planned]
    trials: Trials

    @property
    def recipes(self) -> list[Recipe]:
        """What a study needs to know of the stages."""
        return [step.stage.recipe for step in self.steps]


def plan(facts: Facts, budget: Budget) -> Plan:
    """Returns what a search runs."""
    settings, trials = facts.settings, _trials(facts, budget)
    steps = [
        Planned(OwnModel(), facts.samples),
        _early_stopping(facts),
        Planned(PlainAverage(), facts.samples),
        _greedy_average(facts),
        *_trials_and_finalist(trials, facts, budget),
        *([_cool_down(facts)] if settings.screened else []),
        *([_blend(facts)] if settings.blend else []),
    ]
    return Plan(steps, trials)


def _is_well_trained(facts: Facts) -> bool:
    # A sample with many labels teaches more than its count says.
    if not facts.one_label or facts.settings.method is None:
        return False
    has_plenty = facts.training_samples >= max(_PLENTY, _RATIO * facts.samples)
    return has_plenty and facts.temperature <= _OVERFITTED


def _why_labels_cannot_teach(facts: Facts) -> str | None:
    if facts.tangled:
        return "the validation samples have groups that could not be told apart"
    fewest = _FEWEST_LARGE_UNITS if facts.worth > 1 else _FEWEST_UNITS
    if facts.units >= fewest:
        return None
    things = "groups of validation samples" if facts.grouped else "validation samples"
    return f"it needs {fewest} {things}" + " besides the holdout" * facts.held_out


def _cools_on_labels(facts: Facts) -> bool:
    asked = facts.settings.screened and facts.settings.blend
    return asked and facts.trainable and not _why_labels_cannot_teach(facts)


def _heat(facts: Facts) -> Heat | None:
    """Epochs are first compared on a part of the samples, unless that would be over half of all."""
    heat = Heat().for_error(facts.error)
    # Another objective need not be a mean over samples, or even be defined on a part of them.
    is_mean = facts.settings.objective.is_nll and facts.one_label
    return heat if is_mean and 2 * heat.size <= facts.samples else None


def _early_stopping(facts: Facts) -> Planned:
    if facts.logged_stops:
        return Planned(EarlyStopping(), facts.logged_stops * facts.samples)
    stage = EarlyStopping(heat=_heat(facts))
    if stage.heat:
        return Planned(stage, stage.most_tried * stage.heat.size + facts.samples)
    return Planned(stage, stage.most_tried * facts.samples)


def _greedy_average(facts: Facts) -> Planned:
    stage = GreedyAverage(heat=_heat(facts))
    if not facts.judged:
        return Planned(stage, skipped="with `holdout=None`, nothing would allow for its many tries")
    return Planned(stage, stage.most_tried * facts.samples)


def _trials(facts: Facts, budget: Budget) -> Trials:
    settings, count = facts.settings, budget.trials
    if count is None and budget.seconds is not None:
        count = sys.maxsize
    elif count is None:
        count = _FEW_TRIALS if settings.screened and _is_well_trained(facts) else USUAL_TRIALS
    seconds = math.inf if budget.seconds is None else budget.seconds
    stage = Trials(settings.strategy, count=count, seconds=seconds)
    return stage if settings.screened else dataclasses.replace(stage, screening=None, width=0)


def _trials_and_finalist(stage: Trials, facts: Facts, budget: Budget) -> tuple[Planned, Planned]:
    if not stage.count:
        trials = Planned(stage, skipped="none was asked for")
    elif stage.seconds <= 0:
        trials = Planned(stage, skipped="`max_seconds` had passed")
    elif stage.count == sys.maxsize:
        trials = Planned(stage, math.inf)
    else:
        training = facts.training_samples * bool(facts.settings.fine_tuning)
        each = facts.samples + TRAINING_COST * training
        if stage.screening:
            each = min(stage.screening // facts.worth, facts.samples)
        left = min(stage.count, facts.combinations) - budget.trials_done
        trials = Planned(stage, max(left, 0) * each)
    if stage.screening and (budget.trials_done or not trials.skipped):
        return trials, Planned(Finalist(stage), facts.samples)
    return trials, Planned(Finalist(stage), skipped="no trial was screened")


def _cool_down(facts: Facts) -> Planned:
    stage = CoolDown(min(_COOL_DOWN_EPOCHS, _LONGEST_SHARE * facts.last_epoch))
    if not _cools_on_labels(facts):
        stage = dataclasses.replace(stage, repeats=0)
    training = stage.epochs * facts.training_samples
    return Planned(
        stage, TRAINING_COST * (training + min(stage.repeats * facts.samples, training / 2))
    )


def _blend(facts: Facts) -> Planned:
    stage, note = _blend_within_memory(facts)
    if not facts.weight_bytes:
        reason: str | None = "every weight that changed in training is now frozen"
    elif _is_well_trained(facts) and _cools_on_labels(facts):
        reason = (
            "on a run with this much training data that has not overfitted, it would add time and "
            "nothing to the cool-down"
        )
    else:
        reason = _why_labels_cannot_teach(facts)
    if reason:
        return Planned(stage, skipped=reason, note=f"There was no {stage.title}: {reason}.")
    copies, size = stage.cross_fitting.copies, facts.batch_size
    part = math.ceil(facts.samples / copies)
    steps = stage.mixing.count_steps(part, size, facts.worth, in_turn=not stage.resident)
    work = TRAINING_COST * copies * steps * size + _BLEND_PASSES * facts.samples
    return Planned(stage, work, note=note)


def _blend_within_memory(facts: Facts) -> tuple[Blend, str | None]:
    """Returns the blend that fits in `cache_bytes`, and a sentence on what that leaves out."""
    room, total = facts.settings.cache_bytes, sum(facts.weight_bytes)
    wanted, fewest = min(_MOST_SETS, facts.predecessors), min(_FEWEST_SETS, facts.predecessors)
    # A weight's sets are copied on their way to the device.
    each = max(1, total, 2 * max(facts.weight_bytes, default=0))
    resident = room // each >= fewest
    sets = min(wanted, room // each) if resident else fewest
    may_polish = facts.settings.fine_tuning is not None
    for_optimizer = 2 * total * may_polish  # Adam's two moments.
    polishing = Polishing() if may_polish and for_optimizer <= room else None

    cuts = []
    if sets < wanted:
        cuts.append(f"mixed {sets} sets of weights in the place of {wanted}")
    if not resident:
        cuts.append("fitted one set at a time")
    if may_polish and not polishing:
        cuts.append("was not polished")
    note = (
        f"To stay within `cache_bytes`, the blend {', and '.join(cuts)}. The full blend needs "
        f"`cache_bytes={max(wanted * each, for_optimizer):_}`."
    )
    return Blend(sets, resident, polishing), note if cuts else None

"""What a search runs, how much work that is, and why anything is left out.

`plan` reads no data, no clock and no device, so the same facts always give the same candidates.
Work is counted in samples that go through the network.
"""

import dataclasses
import math
import sys
from typing import NamedTuple, cast

from keras_pcs.engine.selection import MOST_MEMBERS
from keras_pcs.engine.training import TRAINING_COST
from keras_pcs.engine.working import REFRESH_SAMPLES
from keras_pcs.stages.baselines import EarlyStopping, GreedyAverage, OwnModel, PlainAverage
from keras_pcs.stages.blend.polishing import Polishing
from keras_pcs.stages.blend.stage import Blend
from keras_pcs.stages.cool_down import CoolDown, Cooling
from keras_pcs.stages.facts import Facts
from keras_pcs.stages.further.conclusion import FurtherCoolDown, FurtherFinalist, FurtherTrials
from keras_pcs.stages.further.cycling import Cycling
from keras_pcs.stages.further.folds import FoldsCycling, FoldsRace, FoldsStudent
from keras_pcs.stages.further.race import Race
from keras_pcs.stages.further.stage import FurtherTraining
from keras_pcs.stages.heat import Heat
from keras_pcs.stages.lessons import Teaching
from keras_pcs.stages.rates import RateProbe
from keras_pcs.stages.soups.stages import (
    GreedySoup,
    SoupBlend,
    SoupFinalist,
    SoupTrials,
    UniformSoup,
    windows_of,
)
from keras_pcs.stages.stage import Stage
from keras_pcs.stages.trials import Finalist, Trials
from keras_pcs.study.study import Recipe

# A run is well trained if it has so many training samples, and so many for each validation sample,
# and needs no higher a temperature. Such runs have gained from the cool-down alone.
_PLENTY, _RATIO, _OVERFITTED = 20_000, 5, 1.5
USUAL_TRIALS, _FEW_TRIALS = 30, 14  # The default strategy steers from the eleventh on.
# A shorter cool-down gains less. It never takes more than this share of the user's own training.
_COOL_DOWN_EPOCHS, _LONGEST_SHARE = 3, 0.25
_PROBING_SHARE, _MOST_PROBE_STEPS = 1 / 16, 128  # Of the cool-down, for each of its two probes.
_FEWEST_STEPS = 8  # Of any probe or cycle.
_USUAL_PROBES = 4  # Of learning rates.
_MOST_TEACHERS = 4
_TOO_SURE = 1.1  # A model that needs a higher temperature has overfitted somewhat.
_HASTE = 2
_USUAL_BUDGET = 4  # Times the user's training.
_FOR_SEVERAL = 2  # The same, for the further training that several models get without a budget.
# The epochs that the constructor takes, and the passes over the validation data of the verdict.
_SETTING_UP, _JUDGING_PASSES = 0.3, 4
_ALL_FROZEN = "every weight that changed in training is now frozen"
# Samples or groups, below which no weight is fitted to validation labels.
_FEWEST_UNITS, _FEWEST_LARGE_UNITS = 64, 16
# Into how many sets of weights the blend averages neighbouring epochs.
_MOST_SETS, _FEWEST_SETS = 12, 6
_ADAMS_COPIES = 2  # Of the weights, for its moments.
_BLEND_PASSES = 17  # Over the validation data, to polish and to judge its copies.


class Budget(NamedTuple):
    """How far the search is to go.

    Attributes:
        trials: How many in all, if the user said.
        epochs: The whole search's work, if the user said.
        trials_done: How many the journal has.
        timed: Whether a clock will end the search.
    """

    trials: int | None = None
    epochs: float | None = None
    trials_done: int = 0
    timed: bool = False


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
    """What is to run. A budget changes no stage's recipe.

    Attributes:
        steps: Those of every search, in the order in which they run.
        bought: Those that follow where there is a budget, or the user gave several models. There
            are none if no weight may be trained.
        trials: The stage among the first that runs trials.
        epochs: The work of the first, in all.
        buys: Whether the others run.
        advice: Whether a budget is likely to pay, for a search without one.
        lack: Why the user's optimizer does not fit in memory, if it does not.
    """

    steps: list[Planned]
    bought: list[Planned]
    trials: Trials
    epochs: float
    buys: bool
    advice: str | None
    lack: str | None = None

    def require_trials(self) -> Trials:
        """Returns `trials`, for a caller that cannot do without them."""
        if self.lack and not self.trials.screening:
            raise ValueError(
                f"No trial can be fine-tuned: {self.lack}. Free some memory, or pass "
                "`fine_tune=None`."
            )
        return self.trials

    @property
    def recipes(self) -> list[Recipe]:
        """What a study needs to know of the stages."""
        return [step.stage.recipe for step in (*self.steps, *self.bought)]

    @property
    def further(self) -> FurtherTraining | None:
        """The stage that spends a budget."""
        stages = (step.stage for step in self.bought)
        return next((stage for stage in stages if isinstance(stage, FurtherTraining)), None)


def plan(facts: Facts, budget: Budget) -> Plan:
    """Returns what a search runs. Within a budget, the stages that gain most are served first."""
    settings = facts.settings
    room = math.inf if budget.epochs is None else budget.epochs * facts.epoch
    spent = _SETTING_UP * facts.epoch + _JUDGING_PASSES * facts.samples

    def within(step: Planned) -> Planned:
        nonlocal spent
        if step.work and spent + step.work > room:
            return left_out(step, "the budget does not cover it")
        spent += step.work
        return step

    def trying(stage: Trials, finalist: type[Finalist], done: int) -> list[Planned]:
        nonlocal spent
        steps = _trials_and_finalist(stage, finalist, facts, budget._replace(trials_done=done))
        spent += steps[1].work + _trial_work(facts) * done
        spent += steps[0].work if math.isfinite(steps[0].work) else 0
        return steps

    lack = _lack_of_memory(facts) if settings.fine_tuning else None
    can_train = settings.screened and not lack
    is_probing = can_train and facts.needs_rate
    spent += is_probing * _USUAL_PROBES * _probe_work(facts)
    soups = list(map(within, _whole_soups(facts)))
    learned = [within(_blend(facts))] if soups and settings.blend else []
    cool_down = [within(_within_memory(_cool_down(facts), facts))] if settings.screened else []
    if soups:
        soups += trying(_soup_trials(facts, budget, room - spent), SoupFinalist, 0)
    own, blend = [], []
    if facts.has_past:
        average = within(Planned(PlainAverage(), facts.samples + _refreshing(facts)))
        stopping = within(_early_stopping(facts))
        # The learned soup has the model's own epochs among its sets.
        blend = [within(_blend(facts))] if settings.blend and not soups else []
        own = [stopping, average, within(_greedy_average(facts))]
    trials = _trials(facts, budget, room - spent)
    own += trying(trials, Finalist, budget.trials_done) if facts.has_past else []
    steps = [Planned(OwnModel(), facts.samples), *own, *soups, *cool_down, *blend, *learned]

    has_budget = budget.epochs is not None or budget.timed
    unasked = _FOR_SEVERAL * facts.last_epoch if facts.given_bytes else 0
    allowed = max((room - spent) / facts.epoch, 0) if has_budget else unasked
    bought = _bought(facts, trials, allowed) if settings.screened else []
    advice = _advice(facts, spent / facts.epoch + unasked) if can_train else None
    buys = has_budget or bool(unasked)
    return Plan(steps, bought, trials, spent / facts.epoch, buys, advice, lack)


def left_out(step: Planned, reason: str) -> Planned:
    """Returns a step that is skipped, with a sentence for the summary."""
    return Planned(step.stage, skipped=reason, note=f"There was no {step.stage.title}: {reason}.")


def _lack_of_memory(facts: Facts, copies: int | None = None) -> str | None:
    """Says why an optimizer with so many `copies` cannot train. By default it is the user's."""
    needed = (1 + (facts.optimizer_copies if copies is None else copies)) * sum(facts.weight_bytes)
    if needed <= facts.free_bytes:
        return None
    return (
        f"its optimizer and gradients need {math.ceil(needed / 1e6):,} MB, and the device has "
        f"{int(facts.free_bytes / 1e6):,} MB free"
    )


def _refreshing(facts: Facts) -> float:
    return facts.has_norms * min(REFRESH_SAMPLES / facts.worth, facts.training_samples)


def _probe_work(facts: Facts) -> float:
    training = RateProbe.steps * facts.epoch / facts.steps
    return training + min(RateProbe.samples / facts.worth, facts.samples)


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


def _whole_soups(facts: Facts) -> list[Planned]:
    if not facts.ingredients:
        return []
    once, tries = facts.samples + _refreshing(facts), len(facts.ingredients) * facts.samples
    return [
        Planned(UniformSoup(facts.ingredients), once),
        Planned(GreedySoup(facts.ingredients), once + tries),
    ]


def _soup_trials(facts: Facts, budget: Budget, room: float) -> Trials:
    """They are always screened. Any other `fine_tune` is for the trials within the first run."""
    count = USUAL_TRIALS if budget.trials is None else budget.trials
    if math.isfinite(room):
        room -= facts.samples + _refreshing(facts)
        count = min(count, max(int(room / _screening_work(facts)), 0))
    return SoupTrials(facts.settings.strategy, count=count, ingredients=facts.ingredients)


def _trials(facts: Facts, budget: Budget, room: float) -> Trials:
    """Where no further training can follow, the trials take all that a budget leaves."""
    settings, count = facts.settings, budget.trials
    if count is None and not settings.screened and (budget.timed or budget.epochs is not None):
        count = sys.maxsize
    elif count is None:
        count = _FEW_TRIALS if settings.screened and _is_well_trained(facts) else USUAL_TRIALS
    if math.isfinite(room):
        finalist = settings.screened * (facts.samples + _refreshing(facts))
        count = min(count, max(int((room - finalist) / _trial_work(facts)), 0))
    stage = Trials(settings.strategy, count=count)
    return stage if settings.screened else dataclasses.replace(stage, screening=None, width=0)


def _screening_work(facts: Facts) -> float:
    return min(cast(int, Trials.screening) // facts.worth, facts.samples)


def _trial_work(facts: Facts) -> float:
    if facts.settings.screened:
        return _screening_work(facts)
    if not (tuning := facts.settings.fine_tuning):
        return facts.samples + _refreshing(facts)
    share = min((tuning.steps_per_epoch or math.inf) / facts.steps, 1)
    return facts.samples + tuning.epochs * share * facts.epoch


def _trials_and_finalist(
    stage: Trials, finalist: type[Finalist], facts: Facts, budget: Budget
) -> list[Planned]:
    if budget.trials == 0:
        trials = Planned(stage, skipped="none was asked for")
    elif not stage.count:
        trials = left_out(Planned(stage), "the budget does not cover it")
    elif stage.count == sys.maxsize:
        trials = Planned(stage, math.inf)
    else:
        most = math.inf if isinstance(stage, SoupTrials) else facts.combinations
        each = _screening_work(facts) if stage.screening else _trial_work(facts)
        trials = Planned(stage, max(min(stage.count, most) - budget.trials_done, 0) * each)
    if facts.settings.fine_tuning and not stage.screening:
        trials = _within_memory(trials, facts)
    if stage.screening and (budget.trials_done or not trials.skipped):
        return [trials, Planned(finalist(stage), facts.samples + _refreshing(facts))]
    return [trials, Planned(finalist(stage), skipped="no trial was screened")]


def _cooling_epochs(facts: Facts) -> float:
    return min(_COOL_DOWN_EPOCHS, _LONGEST_SHARE * facts.last_epoch)


def _cool_down(facts: Facts) -> Planned:
    epochs = _cooling_epochs(facts)
    if not facts.weight_bytes:
        reason = _ALL_FROZEN if facts.has_past else "every weight is frozen"
        return left_out(Planned(CoolDown(epochs)), reason)
    steps = min(round(_PROBING_SHARE * epochs * facts.steps), _MOST_PROBE_STEPS)
    # So short a training gains from a perturbation only where the model has overfitted. But one
    # that the user brought is always tried.
    if callable(facts.settings.perturb):
        steps = max(steps, _FEWEST_STEPS)
    elif not facts.perturbations or steps < _FEWEST_STEPS or facts.temperature <= _TOO_SURE:
        return _cooling(CoolDown(epochs), facts)
    probing = 2 * steps / facts.steps
    epochs = max(epochs - probing, epochs / 2)
    step = _cooling(CoolDown(epochs, perturbation=facts.perturbations[0], probe_steps=steps), facts)
    judging = 2 * facts.samples + _refreshing(facts)
    return step._replace(work=step.work + probing * facts.epoch + judging)


def _within_memory(step: Planned, facts: Facts) -> Planned:
    """Leaves out a step that trains with the user's optimizer, if that does not fit."""
    lack = _lack_of_memory(facts)
    return left_out(step, lack) if lack and not step.skipped else step


def _cooling(stage: Cooling, facts: Facts) -> Planned:
    if not _cools_on_labels(facts):
        stage = dataclasses.replace(stage, repeats=0)
    training = stage.epochs * facts.training_samples
    held_out = min(stage.repeats * facts.samples, stage.most_held_out * training)
    judging = facts.samples + (2.5 if stage.repeats else 1) * _refreshing(facts)
    return Planned(stage, TRAINING_COST * (training + held_out) + judging)


def _bought(facts: Facts, trials: Trials, epochs: float) -> list[Planned]:
    """Returns the steps on which a budget's remaining `epochs` are spent."""
    # A student learns only the scored outputs, and its teachers all stay on the device.
    fitting = facts.settings.cache_bytes // max(sum(facts.weight_bytes), 1)
    given = facts.settings.cache_bytes // max(sum(facts.weight_bytes), *facts.given_bytes, 1)
    # A teacher's labels of tokens or pixels would not move with a noisy student's inputs.
    is_noisy = bool(facts.unlabelled and facts.perturbations and not facts.has_positions)
    is_noisy &= not facts.folds  # Nothing could calibrate what sharpened teachers have taught.
    race = (FoldsRace if facts.folds else Race)(
        length=max(facts.last_epoch, 1 / facts.steps),
        perturbations=facts.perturbations,
        most_teachers=0 if facts.other_outputs else min(_MOST_TEACHERS, fitting),
        most_given=min(MOST_MEMBERS, max(given, 1)),
        is_noisy=is_noisy,
        favours_training_on=facts.inputs == "images",
        overfitted=facts.temperature > _TOO_SURE,
        # A run whose rate never fell has come further than its peak rate suggests.
        haste=_HASTE + (facts.ended_high and facts.temperature <= _TOO_SURE),
        scoring=(1.5 * facts.samples + _refreshing(facts)) / facts.epoch,
        shortest=_FEWEST_STEPS / facts.steps,
    )
    inputs, teaching = (facts.for_students, facts.unlabelled), Teaching(is_noisy=is_noisy)
    if facts.folds:
        student = FoldsStudent(race, FoldsCycling(inputs=inputs, teaching=teaching), epochs=epochs)
        return [_spending(student, facts, epochs * facts.epoch)]
    further = FurtherTraining(race, Cycling(inputs=inputs, teaching=teaching))
    searching = FurtherTrials(trials.strategy, count=_FEW_TRIALS)
    cooling = _cooling(FurtherCoolDown(_cooling_epochs(facts), further=further), facts)
    if not _cools_on_labels(facts):
        cooling = Planned(cooling.stage, skipped="it would only add the validation labels")
    conclusion = [
        Planned(searching, searching.count * _trial_work(facts)),
        Planned(FurtherFinalist(searching), facts.samples + _refreshing(facts)),
        cooling,
    ]
    work = sum(step.work for step in conclusion)
    further = dataclasses.replace(further, conclusion=work / facts.epoch, epochs=epochs)
    return [_spending(further, facts, epochs * facts.epoch - work), *conclusion]


def _spending(stage: FurtherTraining, facts: Facts, work: float) -> Planned:
    """Returns its step, with a sentence if a student lacks some or all of its teachers."""
    if not facts.weight_bytes:
        return Planned(stage, skipped=_ALL_FROZEN)
    fitting, wanted, note = stage.race.most_teachers, _MOST_TEACHERS, None
    if facts.given_bytes:
        fitting = stage.race.most_given if fitting else 0
        wanted = min(len(facts.given_bytes) + 1, MOST_MEMBERS)
    if facts.other_outputs and facts.given_bytes:
        note = "There was no student: it would not learn the outputs that are not scored."
    elif fitting < wanted and not facts.other_outputs:
        needed = wanted * max(sum(facts.weight_bytes), *facts.given_bytes, 1)
        note = (
            f"`cache_bytes` has room for {fitting} of a student's {wanted} teachers. All of them "
            f"need `cache_bytes={needed:_}`."
        )
    return _within_memory(Planned(stage, max(work, 1), note=note), facts)


def _advice(facts: Facts, spent: float) -> str:
    """Goes by what a budget has bought on such inputs in the benchmarks."""
    epochs = math.ceil(
        max(_USUAL_BUDGET * facts.last_epoch, (2 if facts.given_bytes else _USUAL_BUDGET) * spent)
    )
    call = f"`search(budget={epochs})`"
    if facts.given_bytes:
        return (
            "Without a budget, several models get at most twice your training for a student or "
            f"other further training. {call} goes on from here, and may gain more."
        )
    if facts.inputs in ("images", "text") and facts.one_label:
        return (
            f"A budget is likely to pay: on {facts.inputs}, further training has usually lowered "
            f"the NLL by several percent. {call} goes on from here, and takes about as long as "
            f"{epochs} epochs of your training."
        )
    if facts.inputs == "a table" and _is_well_trained(facts):
        return (
            "A budget is unlikely to pay: on a large table that is not overfitted, further "
            f"training has gained little. {call} tries it, and stops early if nothing pays."
        )
    return (
        f"A budget may pay, but only trying tells. {call} goes on from here for as long as "
        f"{epochs} epochs of your training, and stops early if nothing pays."
    )


def _blend(facts: Facts) -> Planned:
    stage, note = _blend_within_memory(facts)
    is_cooled = _cools_on_labels(facts) and not _lack_of_memory(facts)
    if not facts.weight_bytes:
        reason: str | None = _ALL_FROZEN
    elif _is_well_trained(facts) and is_cooled and not facts.ingredients:
        reason = (
            "on a run with this much training data that has not overfitted, it would add time and "
            "nothing to the cool-down"
        )
    elif stage.polishing and (lack := _lack_of_memory(facts, _ADAMS_COPIES)):
        reason = f"{lack}. With `fine_tune=None` it needs no optimizer"
    else:
        reason = _why_labels_cannot_teach(facts)
    if reason:
        return left_out(Planned(stage), reason)
    copies, size = stage.cross_fitting.copies, facts.batch_size
    part = math.ceil(facts.samples / copies)
    steps = stage.mixing.count_steps(part, size, facts.worth, in_turn=not stage.resident)
    work = TRAINING_COST * copies * steps * size + _BLEND_PASSES * facts.samples
    return Planned(stage, work, note=note)


def _blend_within_memory(facts: Facts) -> tuple[Blend, str | None]:
    """Returns the blend that fits in `cache_bytes`, and a sentence on what that leaves out."""
    room, total = facts.settings.cache_bytes, sum(facts.weight_bytes)
    there = len(windows_of(facts.ingredients)) or facts.predecessors
    wanted, fewest = min(_MOST_SETS, there), min(_FEWEST_SETS, there)
    # A weight's sets are copied on their way to the device.
    each = max(1, total, 2 * max(facts.weight_bytes, default=0))
    resident = room // each >= fewest
    sets = min(wanted, room // each) if resident else fewest
    may_polish = facts.settings.fine_tuning is not None
    for_optimizer = _ADAMS_COPIES * total * may_polish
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
    stage = Blend(sets, resident, polishing)
    if facts.ingredients:
        stage = SoupBlend(sets, resident, polishing, ingredients=facts.ingredients)
    return stage, note if cuts else None

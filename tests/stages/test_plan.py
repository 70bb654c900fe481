"""What runs, from facts alone."""

import ast
import dataclasses
import math
from pathlib import Path

import pytest

from keras_pcs import FineTuning, stages
from keras_pcs.report.compare.rows import FREE_ROWS
from keras_pcs.report.text.rows import MEANINGS
from keras_pcs.stages.facts import Facts
from keras_pcs.stages.plan import Budget, plan
from keras_pcs.stages.stage import Stage
from keras_pcs.strategies import GumbelSearch
from keras_pcs.study.settings import SearchSettings

ASKED = {
    **{"objective": None, "strategy": None, "fine_tune": "auto", "blend": True},
    **{"calibration": "auto", "cache_bytes": 2**20, "seed": 0},
}
SMALL = {
    **{"last_epoch": 40, "predecessors": 40, "combinations": 40**3, "logged_stops": 0},
    **{"weight_bytes": (400, 300, 300), "error": 0.3, "temperature": 1.2},
    **{"training_samples": 4000, "samples": 2000, "batch_size": 128, "units": 2000},
    **{"grouped": False, "tangled": False, "one_label": True, "worth": 1, "trainable": True},
    **{"judged": True, "held_out": False, "steps": 4000 / 128, "ended_high": False},
    **{"has_norms": False, "inputs": None, "perturbations": (), "for_students": None},
    **{"unlabelled": None, "other_outputs": False, "has_positions": False},
}
WELL_TRAINED = {"training_samples": 20_000}


def planned(budget=None, **changes):
    asked = ASKED | {name: changes.pop(name) for name in ASKED if name in changes}
    facts = Facts(settings=SearchSettings.read(**asked), **SMALL | changes)
    return plan(facts, budget or Budget())


def steps(budget=None, **changes):
    return {step.stage.kind: step for step in planned(budget, **changes).steps}


def test_a_model_without_a_store_gets_the_stages_that_need_no_past():
    made, probed = planned(has_past=False), planned(has_past=False, needs_rate=True)
    assert [step.stage.kind for step in made.steps] == ["your model", "cool-down"]
    assert not made.buys
    assert probed.epochs - made.epochs == pytest.approx(4 * (24 * 128 + 1024 / 3) / 4000)


def test_several_models_get_twice_the_training_unless_a_budget_says_otherwise():
    made, limited = planned(given_bytes=(900,)), planned(Budget(epochs=30), given_bytes=(900,))
    assert made.buys
    assert made.further.epochs == 80
    assert limited.epochs + limited.further.epochs == pytest.approx(30)
    (student,) = planned(given_bytes=(900,), folds=True).bought
    assert student.stage.title == "student"
    cramped = planned(given_bytes=(2**19, 900)).bought[0]
    assert "room for 2 of a student's 3 teachers" in cramped.note


def test_a_small_run_gets_every_stage():
    made = steps()
    assert list(made) == [
        *("your model", "early stopping", "plain average", "greedy average"),
        *("trial", "finalist", "cool-down", "blend"),
    ]
    assert not any(step.skipped or step.note or not step.work for step in made.values())
    assert made["trial"].work == 30 * 512
    assert made["cool-down"].work == 3 * (3 * 4000 + 6000) + 2000


@pytest.mark.parametrize(
    ("change", "skipped", "trials"),
    [
        ({}, True, 14),
        ({"training_samples": 19_999}, False, 30),
        ({"samples": 4001}, False, 30),
        ({"temperature": 1.6}, False, 30),
        ({"one_label": False}, False, 30),
        ({"calibration": None}, False, 30),
        ({"fine_tune": None}, False, 30),
        ({"fine_tune": FineTuning()}, False, 30),
        ({"trainable": False}, False, 14),
    ],
)
def test_only_a_large_run_that_is_cooled_down_goes_without_a_blend(change, skipped, trials):
    made = steps(**WELL_TRAINED | change)
    assert ("has not overfitted" in (made["blend"].note or "")) == skipped
    assert (made["blend"].work == 0) == skipped
    assert made["trial"].stage.count == trials


@pytest.mark.parametrize("run", [{}, WELL_TRAINED])
def test_leaving_out_the_blend_adds_no_work(run):
    usual, without = steps(**run), steps(**run, blend=False)
    assert list(without) == list(usual)[:-1]
    assert all(step.work <= usual[kind].work for kind, step in without.items())
    assert without["cool-down"].stage.repeats == 0


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"units": 63}, "it needs 64 validation samples"),
        ({"units": 15, "worth": 16}, "it needs 16 validation samples"),
        ({"units": 63, "grouped": True, "held_out": True}, "64 groups .* besides the holdout"),
        ({"tangled": True}, "could not be told apart"),
    ],
)
def test_labels_that_cannot_teach_train_nothing(change, reason):
    made = steps(**change)
    assert all(words in made["blend"].skipped for words in reason.split(" .* "))
    assert made["cool-down"].stage.repeats == 0


@pytest.mark.parametrize(("error", "size"), [(0.3, 2048), (0.096, 2084), (0.05, None), (0, None)])
def test_few_mistakes_call_for_a_larger_heat(error, size):
    heat = steps(error=error, samples=4200)["greedy average"].stage.heat
    assert (heat and heat.size) == size


@pytest.mark.parametrize(
    ("budget", "work", "skipped"),
    [
        (Budget(0), 0, ["trial", "finalist"]),
        (Budget(0, trials_done=5), 0, ["trial"]),
        (Budget(12, trials_done=5), 7 * 512, []),
        (Budget(timed=True), 30 * 512, []),
        (Budget(epochs=1000), 30 * 512, []),
    ],
)
def test_a_budget_changes_the_trials_work_and_no_recipe(budget, work, skipped):
    made = steps(budget)
    assert made["trial"].work == work
    assert [kind for kind, step in made.items() if step.skipped] == skipped
    assert planned(budget).recipes == planned().recipes


@pytest.mark.parametrize("fine_tune", ["auto", None, FineTuning()])
@pytest.mark.parametrize("epochs", [1, 2, 5, 8, 12, 20, 100])
def test_a_budget_binds_every_stage_and_the_rest_goes_to_further_training(epochs, fine_tune):
    made = planned(Budget(epochs=epochs), fine_tune=fine_tune)
    assert sum(step.work for step in made.steps) / 12_000 <= made.epochs <= epochs
    if fine_tune == "auto":
        assert made.further.epochs == pytest.approx(epochs - made.epochs)
    else:
        assert not made.bought
        assert epochs - made.epochs < 1.2  # The trials have taken it.


def test_without_further_training_a_clock_is_left_to_the_trials():
    assert steps(Budget(timed=True), fine_tune=None)["trial"].work == math.inf


def test_the_default_strategy_steers_some_trials_of_every_default_search():
    assert steps(**WELL_TRAINED)["trial"].stage.count > GumbelSearch().warmup_trials + 1


def test_the_probes_of_a_perturbation_come_out_of_the_cool_down():
    sizes = {"training_samples": 40_000, "steps": 320}
    plain, probed = (steps(**sizes, perturbations=p)["cool-down"].stage for p in [(), ("mild",)])
    assert not steps(**sizes, perturbations=("mild",), temperature=1)[
        "cool-down"
    ].stage.perturbation
    assert probed.epochs + 2 * probed.probe_steps / 320 == pytest.approx(plain.epochs)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"inputs": "text"}, "is likely to pay"),
        ({"inputs": "a table", **WELL_TRAINED}, "is unlikely to pay"),
        ({"inputs": "a table"}, "may pay"),
    ],
)
def test_the_advice_follows_the_inputs(change, words):
    assert words in planned(**change).advice
    assert "`search(budget=160)`" in planned(**change).advice


@pytest.mark.parametrize("room", [12_000, 11_999, 6000, 5999, 2000, 1999, 0])
def test_a_note_names_whatever_memory_cuts_and_the_room_that_restores_it(room):
    ample, blend = steps()["blend"].stage, steps(cache_bytes=room)["blend"]
    note = blend.note or ""
    assert ("`cache_bytes=12_000`" in note) == (blend.stage != ample) == (room < 12_000)
    assert (f"mixed {blend.stage.sets} sets" in note) == (blend.stage.sets < 12)
    assert ("one set at a time" in note) == (not blend.stage.resident) == (room < 6000)
    assert ("not polished" in note) == (not blend.stage.polishing) == (room < 2000)


def test_a_stamp_holds_the_settings_within_settings():
    blend = steps()["blend"].stage
    other = dataclasses.replace(blend.cross_fitting, judging_samples=1)
    assert dataclasses.replace(blend, cross_fitting=other).recipe != blend.recipe


def test_no_stage_has_a_number_in_its_module_that_no_stamp_would_hold():
    harmless = {"_NEGLIGIBLE_BYTES", "Role", "FORMAT_VERSION"}  # They shape no candidate.
    paths = [p for p in Path(stages.__file__).parent.rglob("*.py") if p.name != "plan.py"]
    assigned = {
        ast.unparse(node.targets[0])
        for path in paths
        for node in ast.parse(path.read_text(encoding="utf-8")).body
        if isinstance(node, ast.Assign)
    }
    assert assigned == harmless


def test_nothing_is_trained_where_no_weight_can_change():
    frozen = steps(weight_bytes=())
    assert "now frozen" in frozen["cool-down"].skipped == frozen["blend"].skipped


def test_every_row_has_a_meaning_for_the_report():
    def kinds(kind):
        return [kind, *(own for child in kind.__subclasses__() for own in kinds(child))]

    ours = (kind for kind in kinds(Stage) if kind.__module__.startswith("keras_pcs.stages"))
    titles = {k.title if isinstance(k.title, str) else getattr(k, "kind", None) for k in ours}
    assert titles - {None} == MEANINGS.keys() - {"ensemble"}
    assert set(FREE_ROWS) < titles


@pytest.mark.parametrize("size", [{}, WELL_TRAINED])
def test_an_optimizer_that_does_not_fit_costs_only_the_stages_that_need_it(size):
    roomy, cramped = (
        planned(Budget(epochs=200), optimizer_copies=3, free_bytes=free, **size)
        for free in (4000, 3999)
    )
    assert roomy == planned(Budget(epochs=200), **size)
    assert cramped.recipes == roomy.recipes
    left = [step.stage.title for step in (*cramped.steps, *cramped.bought) if step.skipped]
    assert left == ["cool-down", "further training"]
    assert cramped.advice is None
    tuned = steps(fine_tune=FineTuning(), optimizer_copies=3, free_bytes=3999)["trial"]
    assert "its optimizer and gradients need" in tuned.note

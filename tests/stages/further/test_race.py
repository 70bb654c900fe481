"""Where a budget goes, in worlds whose cycles end as a formula says."""

import dataclasses
import math

import numpy as np
import pytest

from keras_pcs.stages.further.cycle import Ending, Team
from keras_pcs.stages.further.race import Race, Standings

RACE = Race(
    length=12,
    perturbations=("mild", "strong"),
    most_teachers=4,
    is_noisy=False,
    favours_training_on=False,
    overfitted=False,
    haste=2,
    scoring=0.1,
    shortest=0.05,
)


def world(learning=0.0, diversity=0.0, helpful=None):
    """The user's NLL is 1. Each doubling of the training on takes `learning` off it."""

    def ending(cycle, so_far):
        if cycle.role == "sibling":
            return 1.0, min(so_far.nll[cycle.partner], 1) - diversity
        if cycle.role == "student":
            return (so_far.nll[cycle.teachers[0]] - diversity,) * 2
        total = cycle.epochs + so_far.since_start(cycle.start)
        change = (
            0.01 * (-1 if cycle.perturbation == helpful else 1) * (cycle.perturbation is not None)
        )
        return (1 + change - learning * math.log2(1 + total),) * 2

    return ending


def raced(ending, epochs, race=RACE, cycles=()):
    cycles = list(cycles)
    while planned := race.next_cycles(so_far := Standings(1, cycles), epochs - race.work(cycles)):
        cycles += [dataclasses.replace(c, ending=Ending(*ending(c, so_far), (1,))) for c in planned]
        assert len(cycles) < 60
    return cycles


def roles(cycles):
    return [cycle.role for cycle in cycles]


def test_a_model_that_still_learns_is_trained_on_with_the_perturbation_that_helped():
    race = dataclasses.replace(RACE, favours_training_on=True)
    cycles = raced(world(0.03, 0.02, helpful=1), 40, race)
    assert roles(cycles) == ["probe"] * 3 + ["training on"] * 2
    assert [(cycle.start, cycle.perturbation) for cycle in cycles[3:]] == [(3, 1), (4, 1)]
    assert race.work(cycles) == pytest.approx(40)


def test_a_perturbation_that_does_not_help_is_not_kept():
    assert {c.perturbation for c in raced(world(0.03), 40) if c.role != "probe"} == {None}


def test_a_model_that_has_stopped_learning_gets_siblings_and_a_student():
    cycles = raced(world(0, 0.03), 40)
    assert roles(cycles)[3:] == ["training on", "sibling", "sibling", "student"]
    assert cycles[-1].teachers == (0, 5, 6)
    assert RACE.work(cycles) == pytest.approx(40)


@pytest.mark.parametrize(("learning", "role"), [(0.01, "student"), (0.08, "training on")])
def test_the_better_forecast_gets_the_budget(learning, role):
    assert raced(world(learning, 0.05), 40)[-1].role == role


def test_where_nothing_pays_it_stops_early():
    cycles = raced(world(0.0005, 0.004), 48)
    assert roles(cycles)[3:] == ["training on", "sibling"]
    assert RACE.work(cycles) < 48 / 2
    assert not RACE.has_paid(Standings(1, cycles))


def test_a_noisy_student_gets_its_share_and_needs_no_sibling():
    race = dataclasses.replace(RACE, favours_training_on=True, is_noisy=True)
    cycles = raced(world(0.03), 60, race)
    assert "sibling" not in roles(cycles)
    assert (cycles[-1].role, len(cycles[-1].teachers)) == ("student", 1)
    assert race.work(cycles[-1:]) == pytest.approx(30)


@pytest.mark.parametrize("most", [0, 1])
def test_without_room_for_two_teachers_there_is_no_sibling(most):
    race = dataclasses.replace(RACE, most_teachers=most)
    assert set(roles(raced(world(0, 0.1), 100, race))) == {"probe", "training on"}


def test_the_probes_of_a_much_smaller_budget_are_repeated():
    few = raced(world(0.03), 2)
    more = raced(world(0.03), 48, cycles=few)[len(few) :]
    assert [(cycle.role, round(cycle.epochs, 6)) for cycle in more[:3]] == [("probe", 1.2)] * 3


@pytest.mark.parametrize("seed", range(200))
def test_whatever_happens_it_ends_within_its_budget_and_builds_on_sound_runs(seed):
    rng = np.random.default_rng(seed)
    race = dataclasses.replace(
        RACE,
        length=float(rng.choice([0.5, 3, 12, 200])),
        perturbations=RACE.perturbations[: rng.integers(3)],
        most_teachers=int(rng.integers(5)),
        **{name: rng.random() < 0.5 for name in ("is_noisy", "favours_training_on", "overfitted")},
    )

    def ending(cycle, so_far):
        assert all(math.isfinite(so_far.nll[run]) for run in (cycle.start or 0, *cycle.teachers))
        return (math.inf,) * 2 if rng.random() < 0.15 else rng.uniform(0.8, 1.1, 2)

    cycles = []
    for epochs in np.sort(race.length * 10 ** rng.uniform(-2, 1.5, 3)):
        cycles = raced(ending, epochs, race, cycles)
        assert race.work(cycles) <= epochs * (1 + 1e-9)
        assert all(cycle.epochs >= race.shortest for cycle in cycles)
        assert raced(ending, epochs, race, cycles) == cycles


@pytest.mark.parametrize(
    ("gain", "learning", "last"),
    [(0.08, 0, "student"), (0.002, 0, None), (0.02, 0.05, "training on")],
)
def test_given_models_take_the_place_of_siblings(gain, learning, last):
    team, cycles = Team((0, -1, -2, -3), (0.25,) * 4, (1, 1, 2, 2), gain), []
    ending = world(learning)
    while len(cycles) < 5:
        so_far = Standings(1, cycles)
        so_far.team = team
        if not (planned := RACE.next_cycles(so_far, 36 - RACE.work(cycles))):
            break
        cycles += [dataclasses.replace(c, ending=Ending(*ending(c, so_far), (1,))) for c in planned]
    assert [cycle.role for cycle in cycles[4:]] == [last] * bool(last)
    if last == "student":
        assert (cycles[4].teachers, cycles[4].shares) == team[:2]
        assert cycles[4].training == pytest.approx(3 * cycles[4].epochs)
        assert RACE.work(cycles) == pytest.approx(36)

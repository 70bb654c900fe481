import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from keras_pcs import PiecewiseLaplace
from keras_pcs.predecessors.manifest import Entry
from keras_pcs.predecessors.sampling import Sampler, choose_moments

EPOCHS = list(range(1, 351))
WAYS = ["uniform", "random", "laplace", PiecewiseLaplace([3, 150, 250])]


@settings(derandomize=True, database=None, deadline=None)
@given(st.integers(1, 350), st.integers(1, 60), st.sampled_from(WAYS), st.integers(0, 9))
def test_a_plan_has_its_count_of_distinct_epochs_and_the_last(total, count, sampling, seed):
    chosen = choose_moments(EPOCHS[:total], count, sampling, seed)
    assert chosen == sorted(set(chosen) & set(EPOCHS[:total]))
    assert (len(chosen), chosen[-1]) == (min(total, count), total)


def test_each_way_has_its_shape():
    assert choose_moments(EPOCHS, 50, "uniform", 0) == list(range(7, 351, 7))
    assert choose_moments(EPOCHS, 50, "full", 0) == EPOCHS
    assert choose_moments(EPOCHS, 50, "random", 0) != choose_moments(EPOCHS, 50, "random", 1)
    assert np.median(choose_moments(EPOCHS, 50, "laplace", 0)) < 140
    chosen = choose_moments(EPOCHS, 50, PiecewiseLaplace([150, 250]), 0)
    assert np.histogram(chosen, [0, 150.5, 250.5, 350])[0].tolist() == [21, 14, 15]
    assert {drop + i for drop in (0, 150, 250) for i in range(1, 6)} <= set(chosen)


def kept_after(sampler, last, loss=None):
    entries = []
    for epoch in range(1, last + 1):
        logs = {"val_loss": loss(epoch)} if loss else {}
        entries = sampler.keep([*entries, Entry(epoch, [], [], logs)])
        assert len(entries) <= sampler.num_predecessors + 2
    return [entry.epoch for entry in entries]


@pytest.mark.parametrize("sampling", WAYS)
def test_a_whole_run_ends_with_its_plan_and_its_best_epoch(sampling):
    sampler = Sampler(0, 350, 10, 20, sampling, "auto", 0)
    assert set(kept_after(sampler, 350, lambda e: abs(e - 33))) == {*sampler.planned, 33}


@pytest.mark.parametrize("last", [12, 60, 300])
def test_a_run_that_stops_early_leaves_well_spread_predecessors(last):
    kept = kept_after(Sampler(0, 1000, 10, 20, "uniform", "auto", 0), last)
    assert (len(kept), kept[-1]) == (min(last, 20), last)
    assert np.diff([0, *kept]).max() <= max(1, 2 * last / 20)


def test_a_number_of_batches_runs_on_across_epochs():
    assert Sampler(0, 2, 10, 50, "uniform", 4, 0).planned == [0.4, 0.8, 1, 1.2, 1.6, 2]


SAMPLERS = st.builds(
    lambda start, length, *rest: Sampler(start, start + length, *rest),
    st.integers(0, 20),
    st.integers(1, 20),
    st.none() | st.integers(1, 12),
    st.integers(1, 30),
    st.sampled_from([*WAYS, "full"]),
    st.sampled_from(["auto", "epoch"]) | st.integers(1, 15),
    st.integers(0, 9),
)


@settings(derandomize=True, database=None, deadline=None)
@given(SAMPLERS, st.integers(0, 9))
def test_any_run_keeps_its_plan_its_last_and_its_best_within_bounds(sampler, seed):
    rng, entries, losses, written = np.random.default_rng(seed), [], {}, []
    for epoch in range(sampler.start, sampler.end):
        losses[epoch + 1] = rng.random()
        for moment in [*(sampler.moment(epoch, n) for n in sampler.stops(epoch)), epoch + 1]:
            written.append(moment)
            logs = {"val_loss": losses[moment]} if moment in losses else {}
            entries = sampler.keep([*entries, Entry(moment, [], [], logs)])
            kept = {entry.epoch for entry in entries}
            assert {moment, *(m for m in sampler.planned if m <= moment)} <= kept
            room = len(written) if sampler.sampling == "full" else sampler.quota
            assert min(room, len(written)) <= len(kept) <= room + 2
        assert min(losses, key=losses.get) in kept
    assert all(earlier < later for earlier, later in itertools.pairwise(written))
    assert set(sampler.planned) <= set(written)

"""How the result does in each of the user's subgroups, such as a site or an age band."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from keras_pcs.report.compare import calibration_tests, units
from keras_pcs.report.compare.reliability import binned_gaps, wilson
from keras_pcs.scoring import scores
from keras_pcs.scoring.predictions import Predictions

_NUM_DRAWS = 1000
_MIN_SAMPLES = 5

# An estimate, and the ends of its 95% interval where there is one.
Estimate = tuple[float, float | None, float | None]
# A fault as it is found, or the clause for it that a comparison keeps.
_Fault = TypeVar("_Fault")


class Membership(NamedTuple):
    """The subgroups' names, and for each sample the position of its own.

    With `in_time`, they are periods, and the names run from the earliest to the latest.
    """

    names: Sequence[str]
    numbers: np.ndarray
    in_time: bool = False


@dataclass(frozen=True)
class Subgroup(Generic[_Fault]):
    """One subgroup's figures. All but `baseline_nll` are of the result.

    Attributes:
        predicted: The mean probability of class 1 or, with more classes, the mean confidence.
        observed: The share of class 1, or the accuracy.
        calibration_error: The ECE of those probabilities.
        faults: How it is clearly miscalibrated, allowing for the number of subgroups.
        models: What `predicted` is for each model that the user set against the result.
    """

    name: str
    num_samples: int
    predicted: float
    observed: Estimate
    nll: Estimate
    baseline_nll: float
    calibration_error: Estimate
    faults: list[_Fault]
    models: dict[str, float] = field(default_factory=dict)


def is_off(subgroup: Subgroup[calibration_tests.Fault]) -> bool:
    """Tells whether it has a clear fault that matters."""
    return any(fault.matters for fault in subgroup.faults)


def measure(
    result: Predictions,
    baseline: Predictions,
    by: Membership,
    seed: int,
    rivals: Mapping[str, Predictions] | None = None,
) -> list[Subgroup[calibration_tests.Fault]]:
    """Returns the figures of each subgroup but the smallest, whose labels they would give away."""
    counted = result.weights > 0
    by = by._replace(numbers=by.numbers[result.samples])
    present, subgroups = np.unique(by.numbers[counted]), []
    for number in present:
        members = np.flatnonzero(counted & (by.numbers == number))
        p = result.take(members)
        if p.num_samples < _MIN_SAMPLES:
            continue
        predicted, observed = calibration_tests.main_event(p).means()
        low, high = map(float, wilson(observed, units.effective_count(p)))
        nll, calibration_error = _resampled(p, seed)
        subgroups.append(
            Subgroup(
                by.names[number],
                p.num_samples,
                predicted,
                (observed, low, high),
                nll,
                scores.nll(baseline.take(members)),
                calibration_error,
                calibration_tests.find_faults(p, calibration_tests.LEVEL / len(present)),
                {
                    name: calibration_tests.main_event(own.take(members)).means()[0]
                    for name, own in (rivals or {}).items()
                },
            )
        )
    return subgroups


def _resampled(p: Predictions, seed: int) -> tuple[Estimate, Estimate]:
    """Returns NLL and calibration error, with intervals from resamples of whole units."""
    event, blocks = calibration_tests.main_event(p), units.blocks(p, seed)
    count = blocks.max() + 1
    gaps = binned_gaps(event.stated, event.happened, p.weights, blocks, count)
    totals = [np.bincount(blocks, p.weights * x) for x in (1, p.losses)]
    sums = np.column_stack([*totals, gaps])
    means = sums.sum(axis=0)[1:] / p.weights.sum()
    nll, error = float(means[0]), float(np.abs(means[1:]).sum())
    if units.too_few(p):
        return (nll, None, None), (error, None, None)
    rng = np.random.default_rng([seed, 4])
    draws = rng.multinomial(count, np.full(count, 1 / count), _NUM_DRAWS) @ sums
    draws = means + (draws[:, 1:] / draws[:, :1] - means) * p.redundancy**0.5
    # No resample holds an outcome that the subgroup lacks. As in `intervals`, each therefore allows
    # for one more unit, which turns out the less likely way.
    extra = rng.exponential(size=_NUM_DRAWS) / units.effective_count(p)
    unlikely = np.maximum(np.minimum(event.stated, 1 - event.stated), 1e-12)
    surprise = np.average(-np.log(unlikely), weights=p.weights * unlikely)
    low = float(np.quantile(draws[:, 0], 0.025))
    high = float(np.quantile(draws[:, 0] + extra * surprise, 0.975))
    # Noise inflates an ECE, so its own percentiles would exclude zero even for a perfect model.
    # It is off by no more than the noise in its bins, whose size the resamples do show.
    reach = float(np.quantile(np.abs(draws[:, 1:] - means[1:]).sum(axis=1) + extra, 0.95))
    return (nll, low, high), (error, max(error - reach, 0.0), min(error + reach, 1.0))

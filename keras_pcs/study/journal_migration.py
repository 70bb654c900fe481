"""How journals of versions 1 and 2 differ: in what they are known by, and in their records.

Their lines are never rewritten. They are brought up to date each time that they are read.
"""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from keras_pcs.scoring.tasks.samples import Samples
from keras_pcs.study.identity import Identity, Probes
from keras_pcs.study.records import Record
from keras_pcs.study.splits import Split


def earlier_identity(
    split: Split, seed: int, probe: Callable[[Samples], Probes], identity: Identity
) -> Identity:
    """Returns what those versions knew the same search by.

    Version 1 knew no groups, and set a fifth of the samples aside for `holdout="auto"`. Version 2
    went on naming and probing its journals as if it did the same.
    """
    share = split.kind if isinstance(split.kind, float) else None
    share = 0.2 if split.kind == "auto" and len(split.validation) >= 100 else share
    samples = dataclasses.replace(split.validation, units=None)
    probes = probe(samples.take(~samples.stratified(share or 0, seed)))
    return Identity(identity.settings | {"holdout": share}, probes)


def may_lack_weights(record: Record) -> bool:
    """Version 1 stamped nothing, and kept the weights of only one candidate in all."""
    return record.stamp is None


def restamped(record: Record, settings: Mapping[str, Any]) -> Record:
    """Stamps a trial with the constants that it was run with. Other stages are quick to redo."""
    if record.kind != "trial" or (record.stamp and "refresh_samples" in record.stamp["settings"]):
        return record
    screening, width = (512, 1 / 3) if settings.get("screened") else (None, 0)
    shaping = {"screening": screening, "width": width, "most_in_window": 4, "refresh_samples": 2048}
    return dataclasses.replace(record, stamp={"version": 1, "settings": shaping, "basis": None})

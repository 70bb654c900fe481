"""The stages that learn from validation labels are never judged on the labels that taught them."""

import dataclasses

import numpy as np
import pytest

from keras_pcs.scoring.tasks.samples import Samples
from keras_pcs.search.search import study_of
from keras_pcs.stages.cool_down import CoolDown
from tests import toys


def logits_of(study, kind, labels, folder):
    study.journals, study.samples = folder, dataclasses.replace(study.samples, labels=labels)
    with toys.opened(study):
        toys.stage_of(study, kind).run(study)
        return study.candidate(*study.records(kind)).logits


@pytest.mark.parametrize("kind", ["blend", "cool-down"])
def test_a_parts_labels_change_every_prediction_but_its_own(run, tmp_path, monkeypatch, kind):
    # Polishing picks one of five rates on all the parts, so here there is none to pick.
    options = {"fine_tune": None} if kind == "blend" else {}
    study = study_of(run.search(tmp_path, batch_size=128, **options))
    parts = np.arange(600) % 3
    monkeypatch.setattr(Samples, "folds", lambda *_: parts)
    labels = study.samples.labels
    before = logits_of(study, kind, labels, tmp_path / "before")
    after = logits_of(
        study, kind, np.where(parts == 0, (labels + 1) % 3, labels), tmp_path / "after"
    )
    np.testing.assert_array_equal(after[parts == 0], before[parts == 0])
    assert (after[parts != 0] != before[parts != 0]).any(axis=1).all()


def test_without_the_blend_the_cool_down_sees_no_validation_label(run, tmp_path):
    study = study_of(run.search(tmp_path, blend=False))
    weights = []
    for shift in (0, 1):
        assert (
            logits_of(
                study, CoolDown.kind, (study.samples.labels + shift) % 3, tmp_path / str(shift)
            )
            is None
        )
        weights.append(study.working.weights())
    np.testing.assert_equal(*weights)

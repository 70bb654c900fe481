"""The kinds of candidate. A new one is a file here, and a line in `plan`."""

from keras_pcs.stages.baselines import EarlyStopping, OwnModel, PlainAverage
from keras_pcs.stages.blend.stage import Blend
from keras_pcs.stages.cooling import CoolDown
from keras_pcs.stages.greedy import GreedyAverage
from keras_pcs.stages.trials import USUAL_TRIALS, Finalist, Trials
from keras_pcs.study.stage import Stage
from keras_pcs.study.study import Study

_FEW_TRIALS = 10


def plan(trials: Trials, cooling: CoolDown | None, blend: Blend | None) -> tuple[Stage, ...]:
    """Returns a search's stages, in the order in which they run."""
    stages = [
        OwnModel(),
        EarlyStopping(),
        PlainAverage(),
        GreedyAverage(),
        trials,
        Finalist(),
        cooling,
        blend,
    ]
    return tuple(filter(None, stages))


def usual_trials(study: Study) -> int:
    """Returns how many trials run by default. Where a blend cannot gain, they cannot either."""
    well_trained = any(isinstance(s, Blend) and s.is_needless(study) for s in study.stages)
    return _FEW_TRIALS if well_trained else USUAL_TRIALS

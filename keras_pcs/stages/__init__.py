"""The kinds of candidate. A new one is a file here, and a line in `plan`."""

from keras_pcs.stages.baselines import EarlyStopping, OwnModel, PlainAverage
from keras_pcs.stages.blend.stage import Blend
from keras_pcs.stages.cooling import CoolDown
from keras_pcs.stages.greedy import GreedyAverage
from keras_pcs.stages.trials import Finalist, Trials
from keras_pcs.study.stage import Stage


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

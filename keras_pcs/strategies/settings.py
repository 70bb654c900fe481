"""The two presets of the Gumbel search: ours, and the published one."""

import dataclasses


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """Everything that a preset fixes. None of it is public.

    Attributes:
        warmup_trials: Random trials before the estimator is first used, unless the user says.
        memory_size: How many of the latest trials the estimator learns from. `None` is all.
        remember_relaxed: Whether a trial is remembered as its relaxed choice ρ, not as one-hot.
        rank_targets: Whether the estimator predicts the rank of the score, not each term.
        later_term_weight: γ, the weight in the estimator's loss of each term after the first.
        num_bumps: How many Gaussian bumps over the epochs a choice is projected on, if any.
        embed_by_block: Whether each block has an embedding of its own.
        estimator_rate: The learning rate of the estimator's Adam.
        estimator_beta_1: Its first decay rate.
        warmup_steps: Steps of the estimator's first fit.
        refit_steps: Steps of each later fit, at most.
        stop_at_kendall: A later fit ends once Kendall's τ on its batch passes this.
        temperature: τ of the Gumbel-Softmax.
        noise_scale: The factor on the Gumbel noise.
        selection_rate: The learning rate of α's Adam.
        selection_l2: Weight decay on α as in PyTorch's Adam: this times α joins the gradient.
        selection_shrink: The share by which α shrinks after each trial.
        selection_steps: Steps on α after each trial.
        num_draws: Fresh draws of noise for each such step. `None` uses the trial's own noise.
        num_candidates: How many draws a Gaussian process chooses each trial from, along with half
            as many neighbours of the best trial. `None` tries the first draw.
    """

    warmup_trials: int
    memory_size: int | None
    remember_relaxed: bool
    rank_targets: bool
    later_term_weight: float
    num_bumps: int | None
    embed_by_block: bool
    estimator_rate: float
    estimator_beta_1: float
    warmup_steps: int
    refit_steps: int
    stop_at_kendall: float | None
    temperature: float
    noise_scale: float
    selection_rate: float
    selection_l2: float
    selection_shrink: float
    selection_steps: int
    num_draws: int | None
    num_candidates: int | None


PRESETS = {
    "default": Settings(
        warmup_trials=10,
        memory_size=None,
        remember_relaxed=False,
        rank_targets=True,
        later_term_weight=1.0,
        num_bumps=8,
        embed_by_block=True,
        estimator_rate=2e-2,
        estimator_beta_1=0.9,
        warmup_steps=50,
        refit_steps=4,
        stop_at_kendall=None,
        temperature=1.0,
        noise_scale=1.0,
        selection_rate=0.4,
        selection_l2=0.0,
        selection_shrink=0.1,
        selection_steps=1,
        num_draws=16,
        num_candidates=64,
    ),
    "published": Settings(
        warmup_trials=100,
        memory_size=100,
        remember_relaxed=True,
        rank_targets=False,
        later_term_weight=10.0,
        num_bumps=None,
        embed_by_block=False,
        estimator_rate=1e-3,
        estimator_beta_1=0.5,
        warmup_steps=500,
        refit_steps=500,
        stop_at_kendall=0.95,
        temperature=0.1,
        noise_scale=0.1,
        selection_rate=1e-2,
        selection_l2=1e-3,
        selection_shrink=0.0,
        selection_steps=1,
        num_draws=None,
        num_candidates=None,
    ),
}

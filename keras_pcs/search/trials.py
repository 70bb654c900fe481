"""The second stage: the strategy's trials."""

import collections
import functools
import math
import sys
import time
from collections.abc import Mapping, Sequence
from typing import cast

from tqdm.auto import tqdm

from keras_pcs.evaluation.evaluator import Evaluator
from keras_pcs.evaluation.fetching import Picks
from keras_pcs.evaluation.replicas import one_device
from keras_pcs.predecessors.reader import Combination
from keras_pcs.search.journal import Journal
from keras_pcs.search.trial import Kind, Record, Scorer
from keras_pcs.strategies.base import Indices, Space, Strategy


def space_of(evaluator: Evaluator, scorer: Scorer) -> Space:
    """Returns what a strategy may propose."""
    return Space(tuple(map(len, evaluator.choices.values())), scorer.objective.term_weights)


def picks_of(indices: Indices, choices: Mapping[str, Sequence[float]]) -> dict[str, float]:
    """Returns the epoch of each block."""
    return {block: choices[block][i] for block, i in zip(choices, indices, strict=True)}


def indices_of(picks: Picks, choices: Mapping[str, Sequence[float]]) -> Indices:
    """Returns the position of each block's epoch. A block that is left out takes the last."""
    return tuple(epochs.index(picks.get(block, epochs[-1])) for block, epochs in choices.items())


def run_trial(
    evaluator: Evaluator,
    scorer: Scorer,
    combination: Combination,
    *,
    screened: bool,
    following: Picks | None = None,
) -> Record:
    """Screens a combination, or runs it in full. The working model keeps its weights."""
    raw = evaluator.screen(combination, following) if screened else evaluator.run(combination)
    return scorer(Kind.TRIAL, combination, raw, screened=screened)


def run_trials(
    evaluator: Evaluator,
    scorer: Scorer,
    journal: Journal,
    strategy: Strategy,
    *,
    num_trials: float,
    deadline: float,
    screened: bool,
    verbose: bool,
) -> None:
    """Runs trials until the journal has `num_trials`, the deadline passes or none are left."""
    choices, space = evaluator.choices, space_of(evaluator, scorer)
    done = journal.of_kind(Kind.TRIAL)
    total = int(min(num_trials, space.num_combinations, sys.maxsize))
    if len(done) >= total or time.monotonic() >= deadline:
        return
    proposer = strategy._start(space, evaluator.seed)
    propose, tell = one_device()(proposer.ask), one_device()(proposer.tell)
    # Screening is so quick that reading its blocks would show, so it is proposed one trial ahead.
    waiting = collections.deque([propose()] if screened else [])

    def ask() -> Indices | None:
        waiting.append(propose())
        return waiting.popleft()

    picks = functools.partial(picks_of, choices=choices)
    for record in done:
        ask()  # This puts the strategy in the state that an unbroken search would be in.
        tell(indices_of(cast(Picks, record.trial.combination), choices), record.terms)

    best = min((record.trial.score for record in done), default=math.inf)
    began, resumed = time.monotonic(), len(done)
    with tqdm(
        desc="Screening" if screened else "Trials",
        initial=resumed,
        total=total if math.isfinite(num_trials) else resumed + 1,
        bar_format="{l_bar}{bar}| {n}/{total} [{elapsed}{postfix}]",
        disable=not verbose,
    ) as bar:
        for count in range(resumed + 1, total + 1):
            if time.monotonic() >= deadline or (indices := ask()) is None:
                break
            following = next(map(picks, filter(None, waiting)), None)
            record = run_trial(
                evaluator, scorer, picks(indices), screened=screened, following=following
            )
            journal.append(record, evaluator.working.weights)
            tell(indices, record.terms)

            now, best = time.monotonic(), min(best, record.trial.score)
            pace = (now - began) / (count - resumed)
            left = max(0, min((total - count) * pace, deadline - now))
            bar.total = min(total, count + math.ceil(left / pace))
            status = f"{tqdm.format_interval(left)} left, best {scorer.objective.name} {best:.4f}"
            bar.set_postfix_str(status, refresh=False)
            bar.update()


def run_finalist(evaluator: Evaluator, scorer: Scorer, journal: Journal) -> None:
    """Gives the best screened combination a full trial, unless the blend is already ahead of it."""
    trials = [record.trial for record in journal.of_kind(Kind.TRIAL)]
    best = min(
        (t for t in trials if t.screened and not t.failed), key=lambda t: t.score, default=None
    )
    finished = [record.trial.combination for record in journal.of_kind(Kind.FINALIST)]
    if best is None or best.combination in finished:
        return
    if blends := journal.of_kind(Kind.BLEND):
        raw = evaluator.screen(best.combination, size=len(evaluator.samples))
        if blends[-1].trial.score < scorer(Kind.TRIAL, best.combination, raw).trial.score:
            return
    record = scorer(Kind.FINALIST, best.combination, evaluator.run(best.combination))
    journal.append(record, evaluator.working.weights)

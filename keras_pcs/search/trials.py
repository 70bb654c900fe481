"""The second stage: the strategy's trials."""

import math
import sys
import time
from typing import cast

from tqdm.auto import tqdm

from keras_pcs.evaluation.evaluator import Evaluator
from keras_pcs.search.journal import Journal
from keras_pcs.search.trial import Kind, Scorer
from keras_pcs.strategies.base import Space, Strategy

_FINALISTS = 1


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
    choices = evaluator.choices
    space = Space(tuple(map(len, choices.values())), scorer.objective.term_weights)
    done = journal.of_kind(Kind.TRIAL)
    total = int(min(num_trials, space.num_combinations, sys.maxsize))
    if len(done) >= total or time.monotonic() >= deadline:
        return
    proposer = strategy._start(space, evaluator.seed)
    for record in done:
        # Asking again puts the strategy in the state that an unbroken search would be in.
        proposer.ask()
        chosen = cast(dict[str, float], record.trial.combination)
        proposer.tell(
            [epochs.index(chosen[name]) for name, epochs in choices.items()], record.terms
        )

    evaluate = evaluator.screen if screened else evaluator.run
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
            if time.monotonic() >= deadline or (indices := proposer.ask()) is None:
                break
            combination = {name: choices[name][i] for name, i in zip(choices, indices, strict=True)}
            record = scorer(Kind.TRIAL, combination, evaluate(combination), screened=screened)
            journal.append(record, evaluator.working.weights)
            proposer.tell(indices, record.terms)

            now, best = time.monotonic(), min(best, record.trial.score)
            pace = (now - began) / (count - resumed)
            left = max(0, min((total - count) * pace, deadline - now))
            bar.total = min(total, count + math.ceil(left / pace))
            status = f"{tqdm.format_interval(left)} left, best {scorer.objective.name} {best:.4f}"
            bar.set_postfix_str(status, refresh=False)
            bar.update()


def run_finalists(evaluator: Evaluator, scorer: Scorer, journal: Journal) -> None:
    """Gives the best screened combinations a full trial."""
    trials = [record.trial for record in journal.of_kind(Kind.TRIAL)]
    screened = sorted((t for t in trials if t.screened and not t.failed), key=lambda t: t.score)
    finished = [record.trial.combination for record in journal.of_kind(Kind.FINALIST)]
    for trial in screened[:_FINALISTS]:
        if trial.combination not in finished:
            record = scorer(Kind.FINALIST, trial.combination, evaluator.run(trial.combination))
            journal.append(record, evaluator.working.weights)

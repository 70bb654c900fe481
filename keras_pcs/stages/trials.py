"""The strategy's trials, and a full run of the best where they were only screened."""

import dataclasses
import math
import sys
import time
from collections.abc import Iterable
from typing import cast

from tqdm.auto import tqdm

from keras_pcs.predecessors.reader import Combination
from keras_pcs.strategies.base import Strategy
from keras_pcs.study.candidate import Candidate
from keras_pcs.study.proposals import Picks, Proposals
from keras_pcs.study.records import Record
from keras_pcs.study.stage import Stage
from keras_pcs.study.study import Study

USUAL_TRIALS = 30


@dataclasses.dataclass(frozen=True)
class Trials(Stage):
    """Tries the combinations that a strategy proposes.

    Attributes:
        strategy: It is part of the journal's name, and so not of the stamp.
        screening: On how many samples a trial is estimated. With None, each is run in full.
        count: How many trials the journal is to have.
        deadline: When, by `time.monotonic`, the last may start.
        verbose: Whether to show progress.
    """

    kind = "trial"
    title = "best trial"
    strategy: Strategy = dataclasses.field(compare=False)
    screening: int | None = 512
    count: int = dataclasses.field(default=0, compare=False)
    deadline: float = dataclasses.field(default=math.inf, compare=False)
    verbose: int = dataclasses.field(default=0, compare=False)

    def proposals(self, study: Study, history: Iterable[int]) -> Proposals:
        """Sets the strategy to work."""
        # Screening is so quick that reading its blocks would show, so it is proposed ahead.
        ahead, weights = int(bool(self.screening)), study.objective.term_weights
        return Proposals(self.strategy, study.choices, weights, study.seed, ahead, history)

    def attempt(
        self, study: Study, picks: Picks, following: Picks | None = None
    ) -> tuple[Candidate, Record]:
        """Runs one trial, and records nothing. The blocks of `following` are read meanwhile."""
        candidate = Candidate(self.kind, picks)
        study.loader.load(candidate, cached=True)
        if not self.screening:
            return in_full(study, candidate)
        study.loader.expect(following or {})
        raw = study.screen(candidate, self.screening, cached=True)
        return candidate, study.score(candidate, raw, screened=True)

    def run(self, study: Study) -> None:
        done = study.records(self.kind)
        total = min(self.count, math.prod(map(len, study.choices.values())))
        if len(done) >= total or time.monotonic() >= self.deadline:
            return
        began, resumed = time.monotonic(), len(done)
        proposals = self.proposals(study, range(resumed))
        with tqdm(
            desc="Screening" if self.screening else "Trials",
            initial=resumed,
            total=total if self.count < sys.maxsize else resumed + 1,
            bar_format="{l_bar}{bar}| {n}/{total} [{elapsed}{postfix}]",
            disable=not self.verbose,
        ) as bar:
            while len(done) < total and time.monotonic() < self.deadline:
                picks = proposals.ask([(cast(Picks, r.trial.combination), r.terms) for r in done])
                if picks is None:
                    break
                done.append(study.record(*self.attempt(study, picks, proposals.upcoming)))

                now, best = time.monotonic(), min(record.trial.score for record in done)
                pace = max(now - began, 1e-3) / (len(done) - resumed)  # Some clocks are coarse.
                left = max(0, min((total - len(done)) * pace, self.deadline - now))
                bar.total = min(total, len(done) + math.ceil(left / pace))
                status = f"{tqdm.format_interval(left)} left, best {study.objective.name}"
                bar.set_postfix_str(f"{status} {best:.4f}", refresh=False)
                bar.update()


@dataclasses.dataclass(frozen=True)
class Finalist(Stage):
    """Runs the best screened trial in full, unless the blend is already ahead of it."""

    kind = "finalist"
    title = Trials.title

    def run(self, study: Study) -> None:
        trials = [r.trial for r in study.records(Trials.kind) if r.trial.screened]
        best = min((t for t in trials if not t.failed), key=lambda t: t.score, default=None)
        finished: list[Combination] = [r.trial.combination for r in study.records(self.kind)]
        if best is None or best.combination in finished:
            return
        candidate = Candidate(self.kind, best.combination)
        for blend in study.records("blend"):
            raw = study.screen(candidate, len(study.samples))
            if blend.trial.score < study.score(candidate, raw).trial.score:
                return
        study.record(*in_full(study, candidate))


def in_full(study: Study, start: Candidate) -> tuple[Candidate, Record]:
    """Fine-tunes a candidate, or else re-estimates its batch norm, and scores it."""
    trained = study.train(start, study.fine_tuner.run) if study.fine_tuner else study.refresh(start)
    return trained, study.score(trained, study.predict(trained))

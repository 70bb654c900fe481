"""The strategy's trials, and a full run of the best where they were only screened."""

import dataclasses
import math
import time
from collections.abc import Iterable, Sequence
from typing import Any, cast

import numpy as np

from keras_pcs.engine.working import REFRESH_SAMPLES
from keras_pcs.predecessors.combination import OWN_RUN, Combination, Predecessor, Reference
from keras_pcs.predecessors.manifest import best_epochs
from keras_pcs.stages.stage import Stage
from keras_pcs.strategies.base import Strategy
from keras_pcs.study.candidate import Candidate
from keras_pcs.study.proposals import Choices, Picks, Proposals
from keras_pcs.study.records import Record
from keras_pcs.study.study import Study


@dataclasses.dataclass(frozen=True)
class Trials(Stage):
    """Tries the combinations that a strategy proposes.

    Attributes:
        strategy: It is part of the journal's name, and so not of the stamp.
        screening: On how many samples a trial is estimated. With None, each is run in full.
        width: How far a block's window reaches to either side of its epoch, as a share of that
            epoch. The block is the mean of up to `most_in_window` of the window's predecessors.
        count: How many trials the journal is to have.
        deadline: By `time.monotonic`. No trial starts later.
    """

    kind = "trial"
    title = "best trial"
    strategy: Strategy = dataclasses.field(compare=False)
    screening: int | None = 512
    width: float = 1 / 3
    most_in_window: int = 4
    refresh_samples: int = REFRESH_SAMPLES
    count: int = dataclasses.field(default=0, compare=False)
    deadline: float = dataclasses.field(default=math.inf, compare=False)

    def choices(self, study: Study) -> Choices:
        """Returns the epochs that each block can take."""
        return study.choices

    def source(self, study: Study) -> int:
        """Returns the run whose epochs those are."""
        return OWN_RUN

    def logged(self, study: Study) -> list[float]:
        """Returns those that were the best by a figure that `fit` logged."""
        return list(best_epochs(study.run.reader.manifest.entries).values())

    def first_picks(self, study: Study) -> list[Picks]:
        """Returns the first trials, which are the free baselines in the trials' own terms."""
        choices = self.choices(study)
        last = max(epochs[-1] for epochs in choices.values())
        centres = [last, last / (1 + self.width), *self.logged(study)] if self.width else []
        return [{b: _nearest(e, centre) for b, e in choices.items()} for centre in centres]

    def proposals(self, study: Study, history: Iterable[int]) -> Proposals:
        """Sets the strategy to work."""
        # Screening is so quick that reading its blocks would show, so it is proposed ahead.
        ahead, weights = int(bool(self.screening)), study.settings.objective.term_weights
        budget = self.count or math.inf  # A tuner keeps the count itself.
        return Proposals(
            self.strategy,
            self.choices(study),
            weights,
            study.settings.seed,
            ahead,
            history,
            self.first_picks(study),
            budget,
        )

    def windows(self, study: Study, picks: Picks, most: int | None = None) -> Combination:
        """Returns the mix that some picks stand for. A window narrows towards the last epoch."""
        choices, run = self.choices(study), self.source(study)

        def named(epoch: float) -> Reference:
            return Predecessor(run, epoch).short

        mix: dict[str, Any] = {block: named(epoch) for block, epoch in picks.items()}
        for block, centre in picks.items() if self.width else ():
            epochs = choices[block]
            reach = min(self.width * centre, epochs[-1] - centre) * (1 + 1e-9)
            inside = [epoch for epoch in epochs if abs(epoch - centre) <= reach]
            parts = np.array_split(np.arange(len(inside)), min(most or len(inside), len(inside)))
            if len(parts) > 1:
                mix[block] = {named(inside[part[len(part) // 2]]): 1 / len(parts) for part in parts}
        return mix

    def attempt(
        self, study: Study, picks: Picks, following: Picks | None = None
    ) -> tuple[Candidate, Record]:
        """Runs one trial, and records nothing. The blocks of `following` are read meanwhile."""
        candidate = Candidate(self.kind, self.windows(study, picks, self.most_in_window))
        study.loader.load(candidate, cached=True)
        if not self.screening:
            return self.in_full(study, candidate)
        study.loader.expect(self.windows(study, following or {}, self.most_in_window))
        raw = study.screen(candidate, study.working.task.fewer(self.screening), cached=True)
        return candidate, study.score(Candidate(self.kind, picks), raw, screened=True)

    def complete(self, study: Study, picks: Picks, kind: str) -> tuple[Candidate, Record]:
        """Runs a trial on all samples, with every predecessor in its windows."""
        if not self.screening:
            return self.in_full(study, Candidate(kind, picks))
        candidate = study.refresh(Candidate(kind, self.windows(study, picks)), self.refresh_samples)
        record = study.score(Candidate(kind, picks), study.predict(candidate))
        return candidate, dataclasses.replace(record, mix=candidate.combination)

    def in_full(self, study: Study, start: Candidate) -> tuple[Candidate, Record]:
        """Fine-tunes a candidate, or else re-estimates its batch norm, and scores it."""
        if study.fine_tuner:
            trained = study.train(start, study.fine_tuner.run)
        else:
            trained = study.refresh(start, self.refresh_samples)
        return trained, study.score(trained, study.predict(trained))

    def run(self, study: Study) -> None:
        done = study.records(self.kind)
        total = min(self.count, math.prod(map(len, self.choices(study).values())))
        proposals = self.proposals(study, range(len(done)))
        while len(done) < total and time.monotonic() < self.deadline:
            picks = proposals.ask([(cast(Picks, r.trial.combination), r.terms) for r in done])
            if picks is None:
                break
            done.append(study.record(*self.attempt(study, picks, proposals.upcoming)))


@dataclasses.dataclass(frozen=True)
class Finalist(Stage):
    """Completes the best screened trial."""

    kind = "finalist"
    title = Trials.title
    builds_on = (Trials.kind,)
    trials: Trials

    def run(self, study: Study) -> None:
        trials = [r.trial for r in study.records(self.trials.kind) if r.trial.screened]
        best = min((t for t in trials if not t.failed), key=lambda t: t.score, default=None)
        if best and not study.records(self.kind):
            candidate, record = self.trials.complete(
                study, cast(Picks, best.combination), self.kind
            )
            study.record(candidate, record, tried=len(trials))


def _nearest(epochs: Sequence[float], wanted: float) -> float:
    return min(epochs, key=lambda epoch: abs(epoch - wanted))

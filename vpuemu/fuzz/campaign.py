"""Hands out batches, and keeps what they find."""

from __future__ import annotations

import copy
import math
import os
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait

from vpuemu.errors import VpuemuError
from vpuemu.fuzz.batch import Harvest, Order, run_batch, target_for
from vpuemu.fuzz.corpus import Corpus
from vpuemu.fuzz.outcome import Failure, FuzzResult
from vpuemu.fuzz.recipe import Recipe
from vpuemu.fuzz.store import Store
from vpuemu.fuzz.target import Case
from vpuemu.fuzz.workers import Workers

_MOST_RUNS_A_BATCH = 50_000
_MOST_GIVEN_A_BATCH = 500
_MOST_LOST_IN_A_ROW = 8
# A symptom that a full replay does not show is a run that is merely long, or one that depends on the host's chance.
_MOST_DISMISSALS = 3
# Confirming a hang takes a full replay, but a cluster may also have lost all its workers.
_GRACE_SECONDS = 120

Progress = Callable[[FuzzResult], None]


class Campaign:
    def __init__(self, recipe: Recipe, store: Store, seed: int, start: Sequence[Case]) -> None:
        self.recipe, self.store, self._seed = recipe, store, seed
        self.corpus = Corpus()
        self.result = FuzzResult()
        self._settled: set[str] = set()
        self._dismissals: Counter[str] = Counter()
        self._given = [*start, *self._resume(), (), *target_for(recipe).openings]
        self._batches = self._lost = 0
        self._pending: dict[Future[Harvest], Order] = {}
        self._began = time.monotonic()

    def _resume(self) -> list[Case]:
        target, cases, foreign = target_for(self.recipe), [], 0
        for path, case in self.store.earlier_cases():
            if all(map(target.understands, case)):
                cases.append(case)
                self.store.adopt(path, case)
            else:
                foreign += 1
        if foreign:
            self.result.notes.append(
                f"{foreign} files in {self.store.folder} do not fit this campaign, and were left alone"
            )
        return cases

    def run(self, workers: Workers, runs: float, seconds: float, progress: Progress) -> None:
        result, pending = self.result, self._pending
        self._began = time.monotonic()
        try:
            while True:
                result.seconds = time.monotonic() - self._began
                width = workers.width()
                while len(pending) < width and result.seconds < seconds:
                    unassigned = runs - result.runs - sum(order.runs for order in pending.values())
                    if unassigned <= 0:
                        break
                    share = math.ceil(min(unassigned / (width - len(pending)), _MOST_RUNS_A_BATCH))
                    order = self._order(share, seconds - result.seconds)
                    pending[workers.executor.submit(run_batch, order)] = order
                is_overdue = result.seconds > seconds + _GRACE_SECONDS and not any(each.done() for each in pending)
                if not pending or is_overdue:
                    break
                for future in wait(pending, timeout=0.5, return_when=FIRST_COMPLETED).done:
                    self._collect(future, pending.pop(future))
                progress(result)
        except KeyboardInterrupt:
            result.interrupted = True
        result.seconds = time.monotonic() - self._began

    def _order(self, runs: int, seconds: float) -> Order:
        self._batches += 1
        given, self._given = self._given[:_MOST_GIVEN_A_BATCH], self._given[_MOST_GIVEN_A_BATCH:]
        seed = f"{self._seed} {self._batches}"
        return Order(self.recipe, copy.copy(self.corpus), given, set(self._settled), seed, runs, seconds)

    def _collect(self, future: Future[Harvest], order: Order) -> None:
        try:
            harvest = future.result()
        except Exception as error:
            # Dask raises KilledWorker once a batch has lost several workers.
            if not isinstance(error, BrokenExecutor) and type(error).__name__ != "KilledWorker":
                raise
            self._lost += 1
            if self._lost > _MOST_LOST_IN_A_ROW:
                raise VpuemuError(
                    "the workers keep dying, perhaps for lack of memory: try one, with no --workers"
                ) from None
            self._given += order.given
            return
        result = self.result
        self._lost = 0
        result.runs += harvest.runs
        self._given[:0] = harvest.not_run[::-1]
        self._dismissals.update(harvest.dismissed)
        self._settled.update(cause for cause in harvest.dismissed if self._dismissals[cause] >= _MOST_DISMISSALS)
        for entry, features in harvest.entries:
            self.corpus.add(entry, features)
        self.corpus.picks = Counter({case: self.corpus.picks[case] + harvest.picks[case] for case in self.corpus.cases})
        result.corpus = len(self.corpus)
        # An earlier file is dropped only once it has had its turn.
        self.store.keep(
            self.corpus.cases, prune=not self._given and not any(each.given for each in self._pending.values())
        )
        for case, symptom in harvest.failures:
            is_known = symptom.cause in self._settled or any(
                each.message == symptom.message for each in result.failures
            )
            self._settled.add(symptom.cause)
            if not is_known:
                reproducer, test = self.store.write_failure(case, symptom)
                failure = Failure(
                    kind=symptom.kind,
                    message=symptom.message,
                    steps=case + symptom.ending,
                    reproducer=reproducer,
                    test=test,
                    command=self.recipe.command(os.path.relpath(reproducer)),
                    run=result.runs,
                    seconds=time.monotonic() - self._began,
                )
                result.failures.append(failure)

"""One thread does all the work with the pairs, so that requests share batches and take turns."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

Result = TypeVar("Result")


class Step(NamedTuple):
    """`work` gives a result for each of a list of items. Steps with equal `work` share batches."""

    work: Callable[[list[Any]], Sequence[Any]]
    items: Sequence[Any]
    sizes: Sequence[int]  # of each item, in characters


# A task yields steps, and is sent the results of each. All of it runs in the scheduler's thread.
Task = Generator[Step, list[Any], Result]

# In characters: what counts as a short step, what short steps may put into one batch, and what long ones may put into
# a batch by themselves and beside short ones.
_SHORT, _SHORT_ROOM, _LONG_ROOM, _SPARE_ROOM = 1000, 6000, 1200, 200
_GATHERING = 0.01  # seconds that a batch waits for each further request, while fewer have come than were just answered


class _Job:
    def __init__(self, task: Task[Any]) -> None:
        self.task, self.future, self.is_long = task, Future[Any](), False
        self.step, self.results, self.waiting = Step(list, [], []), list[Any](), list[int]()

    def advance(self, results: Any) -> bool:
        """On to the next step that has items. Gives whether there is one."""
        try:
            self.step = self.task.send(results)
            while not self.step.items:
                self.step = self.task.send([])
        except StopIteration as end:
            return self.end(self.future.set_result, end.value)
        except Exception as error:
            return self.end(self.future.set_exception, error)
        self.results, self.is_long = [None] * len(self.step.items), sum(self.step.sizes) > _SHORT
        self.waiting = sorted(range(len(self.results)), key=self.step.sizes.__getitem__)  # similar ones batch best
        return True

    def end(self, setter: Callable[[Any], None], outcome: Any) -> bool:
        with suppress(InvalidStateError):  # its client has left
            setter(outcome)
        return False

    def take(self, room: int) -> list[int]:
        """At least one item."""
        taken = [self.waiting.pop()]
        while self.waiting and (room := room - self.step.sizes[taken[-1]]) >= self.step.sizes[self.waiting[-1]]:
            taken.append(self.waiting.pop())
        return taken


class Scheduler:
    """In each turn the job that has waited longest, and all with the same work, put a limited part into one batch."""

    def __init__(self) -> None:
        self._arrived, self._queue = deque[_Job](), deque[_Job]()
        self._served: list[_Job] = []  # in the last turn, so they queue up behind those that arrived during it
        self._signal, self._is_closed, self._answered = threading.Condition(), False, 0
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def submit(self, task: Task[Result]) -> Future[Result]:
        """Cancelling the future drops what is left of the task."""
        with self._signal:
            self._arrived.append(job := _Job(task))
            self._signal.notify()
        return job.future

    def close(self) -> None:
        """Once all tasks are done."""
        with self._signal:
            self._is_closed = True
            self._signal.notify()
        self._thread.join()

    def _run(self) -> None:
        while self._admit():
            self._queue = deque(job for job in self._queue if not job.future.done())
            if self._queue:
                self._turn()

    def _admit(self) -> bool:
        """Clients that were answered together tend to come back together, so the first waits a moment for the rest."""
        with self._signal:
            self._signal.wait_for(lambda: self._arrived or self._queue or self._served or self._is_closed)
            while len(self._arrived) < self._answered > 1 and self._signal.wait(_GATHERING):
                pass
            arrived, self._arrived, self._answered = self._arrived, deque(), 0
        self._queue.extend([*(job for job in arrived if job.advance(None)), *self._served])
        self._served = []
        return bool(self._queue or not self._is_closed)

    def _turn(self) -> None:
        work = self._queue[0].step.work
        alike = [job for job in self._queue if job.step.work == work]
        parts = self._parts([job for job in alike if not job.is_long], _SHORT_ROOM)
        parts |= self._parts([job for job in alike if job.is_long], _SPARE_ROOM if parts else _LONG_ROOM)
        self._queue = deque(job for job in self._queue if job not in parts)
        self._work(work, parts)
        for job in (job for job in parts if not job.future.done()):
            if job.waiting:
                self._served.append(job)
            elif not job.advance(job.results):
                self._answered += 1
            elif job.is_long:
                self._served.append(job)
            else:  # it has waited for this turn already
                self._queue.appendleft(job)

    def _parts(self, jobs: list[_Job], room: int) -> dict[_Job, list[int]]:
        parts = {}
        for job in jobs:
            if room > 0:
                parts[job] = job.take(room)
                room -= sum(job.step.sizes[index] for index in parts[job])
        return parts

    def _work(self, work: Callable[[list[Any]], Sequence[Any]], parts: dict[_Job, list[int]]) -> None:
        """If a batch fails, each job tries alone, so that one request's fault is not another's."""
        places = [(job, index) for job, indices in parts.items() for index in indices]
        try:
            for (job, index), result in zip(places, work([job.step.items[n] for job, n in places]), strict=True):
                job.results[index] = result
        except Exception as error:
            for job in parts:
                if len(parts) > 1:
                    self._work(work, {job: parts[job]})
                else:
                    job.end(job.future.set_exception, error)

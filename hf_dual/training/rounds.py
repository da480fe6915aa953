"""The batches of a training on monolingual text: real pairs in some steps, and fresh lessons in the others."""

import math
import random
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import count, islice, zip_longest
from typing import Any

from hf_dual.data.batching import imbalance, token_batches
from hf_dual.data.mixing import Rows, shuffled
from hf_dual.errors import InputError
from hf_dual.processes import on_main_process
from hf_dual.training.arguments import SemiTrainingArguments
from hf_dual.training.lessons import Lesson, Teacher
from hf_dual.training.loader import BatchLoader


def real_steps(steps: int, args: SemiTrainingArguments) -> int:
    """How many of the first `steps` train on real pairs: the integral of a share that changes linearly."""
    slope = (args.final_real_share - args.real_share) / args.max_steps
    return math.floor(args.real_share * steps + slope * steps**2 / 2 + 0.5 + 1e-9)


class _Text:
    """One language's sentences, endlessly. Only the main process reads them."""

    def __init__(self, rows: Rows, seed: str) -> None:
        self.rows, self.seed = rows, seed
        self.position = [0, 0]  # the epoch, and the sentences taken from it
        self._sentences = self._read()

    def take(self, number: int) -> list[str]:
        return list(islice(self._sentences, number))

    def _read(self) -> Iterator[str]:
        first, taken = self.position
        for epoch in count(first):
            self.position = [epoch, taken]
            for sentence in islice(shuffled(self.rows, f"{self.seed}/{epoch}"), taken, None):
                self.position[1] += 1
                yield sentence
            if not self.position[1]:
                raise InputError("The monolingual text has no sentences.")
            taken = 0


class RoundLoader:
    """A round translates many sentences at once, with the weights of that moment, and lasts for several steps.

    All processes hold all of a round, and a checkpoint keeps what is left of it, since those weights are gone.
    """

    def __init__(
        self,
        real: BatchLoader,
        teachers: Sequence[tuple[Teacher, Rows]],
        collate: Callable[[list[Lesson]], dict[str, Any]],
        args: SemiTrainingArguments,
    ) -> None:
        self.real, self.collate, self.args = real, collate, args
        self.seed = real.batcher.seed
        self.teachers = [(teacher, _Text(rows, f"{self.seed}/mono/{teacher.side}")) for teacher, rows in teachers]
        self.already_trained = 0
        self.rounds = 0
        self.figures: dict[str, float] = {}  # of the latest round
        self._waiting: deque[list[Lesson]] = deque()

    def __iter__(self) -> Iterator[dict[str, Any]]:
        args, accumulation = self.args, self.args.gradient_accumulation_steps
        first = self.already_trained // accumulation
        self.real.already_trained = real_steps(first, args) * accumulation
        real = iter(self.real)
        for step in count(first):
            for _ in range(accumulation):
                if real_steps(step + 1, args) > real_steps(step, args):
                    yield next(real)
                else:
                    yield self.collate([self._next_batch() for _ in range(args.world_size)][args.process_index])

    def state(self) -> dict[str, Any]:
        positions = [text.position for _, text in self.teachers]
        return {"real": self.real.state(), "rounds": self.rounds, "texts": positions, "waiting": list(self._waiting)}

    def restore(self, state: dict[str, Any]) -> None:
        self.real.restore(state["real"])
        self.rounds = state["rounds"]
        self._waiting = deque(
            part for batch in state["waiting"] for part in self._batches(batch)
        )  # the budget may be less
        for (_, text), position in zip(self.teachers, state["texts"], strict=True):
            text.position = position

    def _next_batch(self) -> list[Lesson]:
        if not self._waiting:
            self._waiting.extend(self._round())
            self.rounds += 1
        return self._waiting.popleft()

    def _round(self) -> list[list[Lesson]]:
        """A lesson of each language, of similar length, make one row, so that every step trains both directions."""
        args, by_language = self.args, []
        for teacher, text in self.teachers:
            sentences = on_main_process(partial(text.take, args.sentences_per_round))
            lessons, figures = teacher.lessons(sentences, (self.seed % 2**32, self.rounds, teacher.side))
            by_language.append(sorted(lessons, key=_shape))
            self.figures |= {f"{name}_{'xy'[teacher.side]}": value for name, value in figures.items()}
        rows: list[Lesson] = [
            ([one for xy, _ in both for one in xy], [one for _, yx in both for one in yx])
            for both in zip_longest(*by_language, fillvalue=([], []))
        ]
        if not rows:
            raise InputError(
                f"{args.sentences_per_round:,} monolingual sentences in a row are too long for the models."
            )
        random.Random(f"{self.seed}/round/{self.rounds}").shuffle(batches := self._batches(rows))
        return batches

    def _batches(self, rows: list[Lesson]) -> list[list[Lesson]]:
        budget = self.args.max_tokens_per_batch // max(len(examples) for row in rows for examples in row)
        batches = token_batches([_longest(row) for row in rows], budget, self.args.per_device_train_batch_size)
        return [[rows[index] for index in batch] for batch in batches]


def _shape(lesson: Lesson) -> tuple[int, int]:
    return _longest(lesson), imbalance((lesson[0] or lesson[1])[0][:2])


def _longest(lesson: Lesson) -> int:
    return max(len(ids) for examples in lesson for example in examples for ids in example[:2])

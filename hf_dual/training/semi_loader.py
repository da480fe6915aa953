"""The batches of a training on monolingual text: real pairs in some steps, and synthetic examples in the others."""

import math
import random
from collections import deque
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import count, islice, zip_longest
from typing import Any

from hf_dual.data.batching import token_batches
from hf_dual.data.mixing import Rows, shuffled
from hf_dual.errors import InputError
from hf_dual.runtime.processes import on_main_process
from hf_dual.training.arguments import DualSemiArguments
from hf_dual.training.back_translation import BackTranslator, Synthetic, SyntheticExample
from hf_dual.training.loader import BatchLoader


def real_steps(steps: int, args: DualSemiArguments) -> int:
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


class SemiLoader:
    """A generation batch is many sentences, translated with the weights of that moment, and lasts for several steps.

    All processes hold all of it, and a checkpoint keeps what is left of it, since those weights are gone.
    """

    def __init__(self, real: BatchLoader, texts: Sequence[tuple[BackTranslator, Rows]], collate: Any) -> None:
        self.real, self.collate, self.args, self.seed = real, collate, real.args, real.batcher.seed
        self.texts = [(author, _Text(rows, f"{self.seed}/mono/{_number(author)}")) for author, rows in texts]
        self.figures: dict[str, float] = {}  # of the latest generation batch
        self.already_trained = self.generations = 0
        self._waiting: deque[list[Synthetic]] = deque()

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

    def close(self) -> None:
        self.real.close()

    def state(self) -> dict[str, Any]:
        positions, waiting = [text.position for _, text in self.texts], list(self._waiting)
        return {"real": self.real.state(), "rounds": self.generations, "texts": positions, "waiting": waiting}

    def restore(self, state: dict[str, Any]) -> None:
        self.real.restore(state["real"])
        self.generations = state["rounds"]
        for batch in state["waiting"]:  # cut again, since the budget may have been lowered
            rows = [Synthetic(*([SyntheticExample(*example) for example in way] for way in row)) for row in batch]
            self._waiting += self._batches(rows)
        for (_, text), position in zip(self.texts, state["texts"], strict=True):
            text.position = position

    def _next_batch(self) -> list[Synthetic]:
        if not self._waiting:
            self._waiting += self._generate()
            self.generations += 1
        return self._waiting.popleft()

    def _generate(self) -> list[list[Synthetic]]:
        """A sentence of each language, of similar length, make one row, so that every step trains both directions."""
        size, by_language = self.args.generation_batch_size, []
        for author, text in self.texts:
            seed = self.seed % 2**32, self.generations, _number(author)
            examples, figures = author.examples(on_main_process(partial(text.take, size)), seed)
            by_language.append(sorted(examples, key=_shape))
            self.figures |= {f"{name}_{author.direction.name[0]}": value for name, value in figures.items()}
        rows = [
            Synthetic([example for row in both for example in row.xy], [example for row in both for example in row.yx])
            for both in zip_longest(*by_language, fillvalue=Synthetic([], []))
        ]
        if not rows:
            raise InputError(f"{size:,} monolingual sentences in a row are too long for the models.")
        random.Random(f"{self.seed}/round/{self.generations}").shuffle(batches := self._batches(rows))
        return batches

    def _batches(self, rows: list[Synthetic]) -> list[list[Synthetic]]:
        budget = self.args.batch_tokens // max(len(examples) for row in rows for examples in row)
        batches = token_batches([_shape(row)[0] for row in rows], budget, self.args.per_device_train_batch_size)
        return [[rows[index] for index in batch] for batch in batches]


def _number(author: BackTranslator) -> int:
    """For seeds."""
    return author.model.directions.index(author.direction)


def _shape(row: Synthetic) -> tuple[int, int]:
    """Its longest sequence, and how much longer than its target the first example's source is."""
    sizes = [(len(example.source), len(example.target)) for example in row.xy + row.yx]
    return max(map(max, sizes)), sizes[0][0] - sizes[0][1]

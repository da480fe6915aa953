"""The batcher: sentences of similar length, as many as fit a budget of tokens."""

import logging
import math
import random
from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from itertools import accumulate, count, islice
from typing import Any, NamedTuple

from hf_dual.data.mixing import Rows, Stream, chunks, shuffled
from hf_dual.errors import InputError
from hf_dual.runtime import workers
from hf_dual.runtime.speed import gc_disabled

logger = logging.getLogger(__name__)

Example = Any  # what one row of text becomes for a trainer: a named tuple of token sequences

# Rows sorted together: enough for batches with little padding, few enough to tokenise in about a second.
POOL_SIZE = 32_768


def token_batches(lengths: Sequence[int], max_tokens: int, max_rows: int | None = None) -> list[list[int]]:
    """Indices into `lengths`, shortest first, cut so that rows × longest row is at most `max_tokens`.

    A row that alone passes the budget becomes a batch of one.
    """
    batches: list[list[int]] = []
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        if not batches or len(batches[-1]) == max_rows or (len(batches[-1]) + 1) * lengths[index] > max_tokens:
            batches.append([])
        batches[-1].append(index)
    return batches


class Pool(NamedTuple):
    seed: str  # of its augmentation
    rows: list[Any]


class Batcher:
    """An endless stream of training batches that depends on the rows, the budget and the seed alone.

    `encode` turns rows into examples, with None for a row that is too long for a model; `sizes` gives the
    lengths of an example's source and target, and of any other sequences that count against the budget.
    `rows` is touched only inside `reading(work)`, which gives the result of `work`, so that
    one process can read for many. Each of the `augmentations` in turn gives the rows to train on for a pool's own.
    """

    augmentations: Sequence[Callable[[list[Any], random.Random], list[Any]]] = ()
    works_ahead = False  # whether other cores prepare the next pools

    def __init__(
        self,
        rows: Rows,
        encode: Callable[[list[Any]], Sequence[Example | None]],
        sizes: Callable[[Example], Sequence[int]],
        max_tokens: int,
        max_rows: int | None = None,
        seed: int = 0,
        reading: Callable[[Callable[[], Any]], Any] = lambda work: work(),
    ) -> None:
        self.rows, self.encode, self.sizes, self.reading = rows, encode, sizes, reading
        self.max_tokens, self.max_rows, self.seed = max_tokens, max_rows, seed
        # For each epoch begun, how many batches each pool gave. With it, `after` need not tokenise what it skips.
        self.batches_in_pools: list[list[int]] = []
        self._encoded: dict[Any, Example | None] = {}  # the last pool, which for a small corpus is every epoch's

    def __iter__(self) -> Iterator[list[Example]]:
        return self.after(0)

    def after(self, skipped: int) -> Iterator[list[Example]]:
        """The stream without its first `skipped` batches."""
        first, known = self._passed(skipped)
        skipped -= sum(map(sum, self.batches_in_pools[:first])) + sum(known)
        prepared = self._prepared(self._pools(first, len(known)))
        for epoch in count(first):
            self.batches_in_pools[epoch:] = [known]
            order, seen, kept = random.Random(f"{self.seed}/{epoch}/batches"), 0, 0
            for number in known:
                order.shuffle([None] * number)
            for size, batches in iter(partial(next, prepared), (0, [])):
                seen, kept = seen + size, kept + sum(map(len, batches))
                order.shuffle(batches)
                known.append(len(batches))
                yield from batches[skipped:]
                skipped = max(0, skipped - len(batches))
            if not sum(known):
                cause = f"all {seen:,} rows are longer than the models' positions" if seen else "it has no rows"
                raise InputError(f"The training data gives no batch: {cause}.")
            if epoch == 0 and kept < seen:
                logger.warning(f"Skipped {seen - kept:,} of {seen:,} training rows that are too long for the models.")
            known = []

    def batches_per_epoch(self) -> int | None:
        """Exact for up to POOL_SIZE rows, scaled up from one pool beyond that, and None for a stream."""
        if (size := self.reading(lambda: None if isinstance(self.rows, Stream) else len(self.rows))) is None:
            return None
        pooled, batches = self._prepare(next(self._pools(0, 0)))
        return max(1, math.ceil(len(batches) * size / max(1, pooled)))

    def _passed(self, skipped: int) -> tuple[int, list[int]]:
        """The first epoch that is not known to be among the `skipped` batches, and its pools that are."""
        for epoch, known in enumerate(self.batches_in_pools if skipped else ()):
            if epoch + 1 == len(self.batches_in_pools) or skipped < sum(known):
                return epoch, known[: sum(total <= skipped for total in accumulate(known))]
            skipped -= sum(known)
        return 0, []

    def _pools(self, first: int, passed: int) -> Iterator[Pool]:
        """Endlessly. An empty one ends each epoch."""

        def read(epoch: int) -> Iterator[list[Any]]:
            yield from islice(chunks(shuffled(self.rows, f"{self.seed}/{epoch}"), POOL_SIZE), start, None)

        for epoch in count(first):
            start, pools = passed if epoch == first else 0, read(epoch)
            for number in count(start):
                rows = self.reading(partial(next, pools, []))
                yield Pool(f"{self.seed}/{epoch}/augment{number or ''}", rows)
                if not rows:
                    break

    def _prepared(self, pools: Iterator[Pool]) -> Iterator[tuple[int, list[list[Example]]]]:
        for pool in pools:  # the first with rows is prepared here, so that workers inherit whatever its first use makes
            yield self._prepare(pool)
            if pool.rows:
                break
        yield from (workers.ahead if self.works_ahead else map)(self._prepare, pools)

    def _prepare(self, pool: Pool) -> tuple[int, list[list[Example]]]:
        """The number of its rows, and their batches."""

        def augmented() -> list[Any]:
            rng = random.Random(pool.seed)
            return reduce(lambda rows, augment: list(augment(rows, rng)), self.augmentations, pool.rows)

        rows = self.reading(augmented) if self.augmentations and pool.rows else pool.rows
        return len(rows), self._cut(rows)

    def _cut(self, pool: list[Any]) -> list[list[Example]]:
        with gc_disabled():
            if not all(row in self._encoded for row in pool):
                self._encoded = dict(zip(pool, self.encode(pool), strict=True))
            examples = (self._encoded[row] for row in pool)
            sized = [(self.sizes(example), example) for example in examples if example is not None]
            # Examples that agree in this difference, and in their longer side, need no padding on the other either.
            sized.sort(key=lambda entry: _source_surplus(*entry[0]))
        batches = token_batches([max(sizes) for sizes, _ in sized], self.max_tokens, self.max_rows)
        return [[sized[index][1] for index in batch] for batch in batches]


def _source_surplus(source: int, target: int = 0, *others: int) -> int:
    return source - target

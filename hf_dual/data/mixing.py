"""Putting rows into a seeded random order."""

import random
from collections.abc import Iterable, Iterator
from typing import TypeVar

Row = TypeVar("Row")


def shuffled(rows: Iterable[Row], seed: str) -> Iterator[Row]:
    """Every row once, in an order that depends on the seed alone."""
    order = list(rows)
    random.Random(seed).shuffle(order)
    return iter(order)

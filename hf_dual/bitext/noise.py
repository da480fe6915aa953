"""Finding the rows of a corpus whose two sides do not translate each other.

A row is scored by the cross-entropy of both directions (after Junczys-Dowmunt 2018), under word models that the corpus
itself has taught. Rows that are mismatched on purpose show what such a score means in this corpus, so there is no
threshold to tune, and a clean corpus loses nothing.
"""

import logging
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from hf_dual.bitext.word_model import FOLDS, bags_of_words, learn_word_models
from hf_dual.data import mixing
from hf_dual.data.mixing import Rows, Stream
from hf_dual.data.request import SentencePair
from hf_dual.runtime.progress import progress_bar

logger = logging.getLogger(__name__)

MOST_LISTED = 10_000
_FEWEST_ROWS, _MOST_ROWS = 300, 20_000  # that learn together
_FEWEST_WORDS = 4  # a shorter row gives too little evidence, and always stays
_LEAST_SHARE = 0.02  # of mismatched rows. Fewer do no harm, and cannot be told from free translations


class Mismatch(NamedTuple):
    score: float  # the two directions' mean evidence, in nats for each word
    pair: SentencePair


def without_mismatches(rows: Rows, is_remote: bool = False) -> tuple[Rows, list[Mismatch]]:
    """The other rows, and the worst of those that were dropped. A corpus whose first sample is clean stays whole."""
    first = list(islice(mixing.shuffled(rows, "noise"), _MOST_ROWS))
    if not (found := mismatches(first)):
        return rows, []
    total, dropped = mixing.size(rows), list[Mismatch]()

    def kept(some: Iterable[SentencePair]) -> Iterator[SentencePair]:
        for part in _parts(some):
            wrong = found if part == first else mismatches(part)
            dropped[:] = sorted([*dropped, *wrong.values()])[:MOST_LISTED]
            yield from (row for index, row in enumerate(part) if index not in wrong)

    if is_remote:  # it is filtered as it arrives
        size = round(total * (1 - len(found) / len(first)))
        rest: Rows = Stream(lambda seed: kept(mixing.shuffled(rows, seed)), size)
        dropped += sorted(found.values())
    else:
        bar = progress_bar("filtering", iterable=mixing.shuffled(rows, "noise"), total=total, leave=False, delay=3)
        rest = mixing.spool(kept(bar)) if isinstance(rows, Stream) else list(kept(bar))
    logger.warning(
        f"Left out {'about ' * is_remote}{total - mixing.size(rest):,} of {total:,} training pairs, whose two sides "
        "do not seem to translate each other. To keep them, give --without filter."
    )
    return rest, list(dropped)


def mismatches(rows: Sequence[SentencePair]) -> dict[int, Mismatch]:
    """By their index."""
    if len(rows) < _FEWEST_ROWS:
        return {}
    x, y = bags_of_words(*zip(*rows, strict=True))
    x_words, y_words = x.sum(axis=1), y.sum(axis=1)
    # Copies of a row are in one fold, or each would vouch for the others.
    numbers: dict[str, int] = {}
    folds = np.array([numbers.setdefault(source, len(numbers)) for source, _ in rows]) % FOLDS
    judged = np.flatnonzero(np.minimum(x_words, y_words) >= _FEWEST_WORDS)
    if len(judged) < _FEWEST_ROWS:
        return {}
    judged = judged[np.lexsort((y_words[judged], folds[judged]))]
    is_wrong = np.zeros(len(rows), bool)
    for _ in range(2):  # the second time without what the first has found
        taught = np.flatnonzero(~is_wrong)
        scores = []
        for fold, (there, back) in enumerate(learn_word_models((x, y), (x[taught], y[taught]), folds[taught])):
            own = judged[folds[judged] == fold]
            scores.append(
                [
                    there.of_pairs(x[own], y[other]) / y_words[other] + back.of_pairs(y[other], x[own]) / x_words[own]
                    for other in (own, np.roll(own, 1))
                ]
            )
        given, mismatched = np.concatenate(scores, axis=1) / 2
        is_wrong[judged] = given < _threshold(given, mismatched)
        if not is_wrong.any():
            break
    return {
        row: Mismatch(score, rows[row])
        for row, score in zip(judged.tolist(), given.tolist(), strict=True)
        if is_wrong[row]
    }


def _threshold(given: np.ndarray, mismatched: np.ndarray) -> float:
    """The score below which most of the `given` rows are wrong, or −∞.

    Half of the wrong rows lie below the median of the `mismatched` ones, and hardly any right row does.
    """
    given, mismatched = np.sort(given), np.sort(mismatched)
    share = min(1.0, 2 * np.mean(given < np.median(mismatched)))
    # For each cut, the wrong rows below it less the right ones.
    cut = np.argmax(2 * share * mismatched.searchsorted(given) - np.arange(len(given)))
    are_apart = np.median(given[cut:]) > np.quantile(mismatched, 0.99)
    return given[cut] if are_apart and cut > _LEAST_SHARE * len(given) else -np.inf


def _parts(rows: Iterable[SentencePair]) -> Iterator[list[SentencePair]]:
    """A last one that would be too small to learn from joins the one before it."""
    waiting: list[SentencePair] = []
    for part in chain(mixing.chunks(rows, _MOST_ROWS), [[]]):
        if waiting and not 0 < len(part) < _MOST_ROWS / 2:
            yield waiting
            waiting = []
        waiting = waiting + part

"""From a corpus to the rows that training or evaluation uses, with a report of all that is left out."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import cast

from hf_dual.data.corpus import Corpus
from hf_dual.data.filters import RowFilter, describe_drops
from hf_dual.data.holdout import sentence_key, sentence_keys
from hf_dual.data.mixing import WINDOW, Rows, Stream, spool
from hf_dual.data.request import Pair, Row
from hf_dual.errors import InputError

logger = logging.getLogger(__name__)


def evaluation_pairs(corpus: Corpus) -> list[Pair]:
    """Every row, also one with an empty side, so that scores are those of the files as they stand."""
    pairs = cast(list[Pair], list(corpus))
    if not any(map(all, pairs)):
        raise InputError(f"{corpus.name} holds no sentence pairs.")
    if incomplete := sum(not all(pair) for pair in pairs):
        logger.warning(f"{corpus.name}: {incomplete:,} of {len(pairs):,} pairs have an empty side; they are kept.")
    return pairs


def training_rows(
    corpus: Corpus,
    row_filter: RowFilter,
    streaming: bool,
    evaluation: Mapping[str, list[Pair]] | None = None,
    quiet: bool = False,
) -> Rows:
    """The rows that pass the filter, with a warning if they hold sentences of the named `evaluation` sets.

    A local corpus is read through now, into memory or, if `streaming`, onto disk. Of a remote stream only a
    sample is; the rest is filtered as it arrives. If `quiet`, a corpus that loses no row is not mentioned.
    """
    screen = _Screen(corpus.name, row_filter, evaluation or {}, quiet)
    if (read_mixed := corpus.read_mixed) is None:
        return spool(screen.apply(corpus)) if streaming else list(screen.apply(corpus))
    sample = list(screen.apply(islice(read_mixed("sample"), WINDOW), is_sample=True))
    if screen.finished:  # the sample is the whole stream, so fetching it again for each epoch would gain nothing
        return sample
    size = corpus.stated_size and corpus.stated_size * len(sample) // WINDOW
    return Stream(lambda seed: screen.apply(read_mixed(seed)), size)


class _Screen:
    """Filters each pass over a corpus, and reports on the passes until one has seen every row."""

    def __init__(self, name: str, row_filter: RowFilter, evaluation: Mapping[str, list[Pair]], quiet: bool) -> None:
        self.name, self.row_filter, self.quiet = name, row_filter, quiet
        self.keys = {role: sentence_keys(pairs) for role, pairs in evaluation.items()}
        self.leaked: set[str] = set()
        self.finished = False

    def apply(self, rows: Iterable[Row], is_sample: bool = False) -> Iterator[Row]:
        dropped: Counter[str] = Counter()
        watched = frozenset() if self.finished else frozenset().union(*self.keys.values()) - self.leaked
        found: set[str] = set()
        kept = 0
        for kept, row in enumerate(self.row_filter.apply(rows, dropped), start=1):
            if watched:
                found.update(watched.intersection(map(sentence_key, row)))
                if kept % (10 * WINDOW) == 0:  # a run may end long before a large stream does
                    self._warn_of_leaks(found)
            yield row
        if self.finished:
            return
        read = kept + dropped.total()
        self.finished = not is_sample or read < WINDOW
        summary = f"{read:,} rows{'' if self.finished else ' as a sample'}; dropped {describe_drops(dropped)}"
        if not kept:
            raise InputError(
                f"Nothing is left to train on in {self.name}: read {summary}. Check the data or the flags."
            )
        if dropped or not self.quiet:
            logger.log(logging.WARNING if self.quiet else logging.INFO, f"{self.name}: read {summary}.")
        self._warn_of_leaks(found)

    def _warn_of_leaks(self, found: set[str]) -> None:
        new, self.leaked = found - self.leaked, self.leaked | found
        for role, keys in self.keys.items():
            if new & keys:
                logger.warning(
                    f"{len(self.leaked & keys):,} of {len(keys):,} {role} sentences also occur in the training text "
                    f"{self.name}, such as {min(new & keys)!r}. That flatters the {role} scores."
                )

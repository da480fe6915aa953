"""From a corpus to the rows that training or evaluation uses, with a report of all that is left out."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from itertools import islice
from typing import Any, cast

from hf_dual.data.corpus import Corpus, open_corpus
from hf_dual.data.filters import RowFilter, describe_drops
from hf_dual.data.mixing import WINDOW, Rows, Stream, concatenate, size, spool, through
from hf_dual.data.request import Request, Row, SentencePair
from hf_dual.data.shifts import first_shift
from hf_dual.errors import InputError
from hf_dual.runtime.processes import is_main_process
from hf_dual.runtime.progress import progress_bar

logger = logging.getLogger(__name__)

_MUCH = 0.05  # of a corpus, if one filter drops it


def evaluation_pairs(corpus: Corpus, allows_slips: bool = False) -> list[SentencePair]:
    """Every row, also one with an empty side, so that scores are those of the files as they stand."""
    pairs = cast(list[SentencePair], list(corpus))
    if not allows_slips and (finding := first_shift(pairs, corpus.name, corpus.unit)):
        raise InputError(finding)
    if not any(map(all, pairs)):
        raise InputError(f"{corpus.name} holds no sentence pairs.")
    if incomplete := sum(not all(pair) for pair in pairs):
        logger.warning(f"{corpus.name}: {incomplete:,} of {len(pairs):,} pairs have an empty side; they are kept.")
    return pairs


def training_rows(
    corpora: Corpus | Sequence[Corpus], row_filter: RowFilter, streaming: bool, quiet: bool = False
) -> Rows:
    """The rows that pass the filter.

    A local corpus is read through now, into memory or, if `streaming`, onto disk. Of a remote stream only a
    sample is; the rest is filtered as it arrives. If `quiet`, a corpus that loses no row is not mentioned.
    """
    corpora = [corpora] if isinstance(corpora, Corpus) else corpora
    parts = [_streamed(corpus, row_filter, quiet) for corpus in corpora if corpus.read_mixed]
    if local := [corpus for corpus in corpora if not corpus.read_mixed]:
        kept = filtered(local, row_filter, quiet)
        parts.append(spool(kept) if streaming else list(kept))
    rows = reduce(concatenate, parts)
    if len(corpora) > 1:
        logger.info(f"These {len(corpora)} corpora give {'about ' * (local != corpora)}{size(rows):,} rows in all.")
    return rows


def trainable_rows(data: Any, request: Request) -> Rows:
    """What a trainer is given, less the rows with an empty side; for one language as bare sentences.

    The main process reads for all.
    """
    if isinstance(data, Stream) or not is_main_process():
        return data if is_main_process() else []
    if (alone := len(request.languages) == 1) and isinstance(data, list | tuple):
        data = [(row,) if isinstance(row, str) else row for row in data]
    rows = training_rows(open_corpus(data, request, streaming=False), RowFilter(0, 0), streaming=False, quiet=True)
    return through(rows, lambda some: (sentence for (sentence,) in some)) if alone else rows


def filtered(corpora: Sequence[Corpus], row_filter: RowFilter, quiet: bool = False) -> Iterator[Row]:
    """The rows that pass the filter, in order. A row is a duplicate also of one in an earlier corpus."""
    seen: set[int] = set()
    for corpus in corpora:
        rows = corpus.without_slips() if row_filter.drops_slips else corpus
        rows = progress_bar(f"reading {corpus.name}", iterable=iter(rows), unit="row", leave=False, delay=3)
        yield from _Screen(corpus.name, row_filter.fitted(corpus), quiet).apply(rows, seen=seen)


def _streamed(corpus: Corpus, row_filter: RowFilter, quiet: bool) -> Rows:
    read_mixed = corpus.read_mixed
    assert read_mixed
    sampled = islice(read_mixed("sample"), WINDOW)
    first = list(progress_bar(f"sampling {corpus.name}", iterable=sampled, total=WINDOW, unit="row", leave=False))
    screen = _Screen(corpus.name, row_filter.fitted(first), quiet)
    sample = list(screen.apply(first, is_sample=True))
    if screen.finished:  # the sample is the whole stream, so fetching it again for each epoch would gain nothing
        return sample
    estimate = corpus.stated_size and corpus.stated_size * len(sample) // WINDOW
    return Stream(lambda seed: screen.apply(read_mixed(seed)), estimate)


class _Screen:
    """Filters each pass over a corpus, and reports on the passes until one has seen every row."""

    def __init__(self, name: str, row_filter: RowFilter, quiet: bool) -> None:
        self.name, self.row_filter, self.quiet = name, row_filter, quiet
        self.finished = False

    def apply(self, rows: Iterable[Row], is_sample: bool = False, seen: set[int] | None = None) -> Iterator[Row]:
        dropped: Counter[str] = Counter()
        kept = 0
        for row in self.row_filter.apply(rows, dropped, seen):
            kept += 1
            yield row
        if self.finished:
            return
        read = kept + dropped.total()
        self.finished = not is_sample or read < WINDOW
        summary = (
            f"{read:,} rows{'' if self.finished else ' as a sample'}; dropped {describe_drops(dropped)}; kept {kept:,}"
        )
        if not kept:
            raise InputError(
                f"Nothing is left to train on in {self.name}: read {summary}. Check the data or the flags."
            )
        if dropped or not self.quiet:
            logger.log(logging.WARNING if self.quiet else logging.INFO, f"{self.name}: read {summary}.")
        for reason, count in dropped.items() if not self.quiet else ():
            if count > _MUCH * read and (len(row) > 1 or "empty" not in reason):  # blank lines may part paragraphs
                logger.warning(
                    f"{self.name}: {count / read:.0%} of the rows are dropped {reason}. "
                    "`hf-dual data --filter` shows those that stay, and a limit of 0 turns a filter off."
                )

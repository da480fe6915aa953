"""`hf-dual data`."""

import logging
from collections import Counter
from collections.abc import Iterator

from hf_dual.bitext.document_corpus import open_text
from hf_dual.cli import options
from hf_dual.cli.flags import ShowData
from hf_dual.data.corpus import Corpus
from hf_dual.data.filters import RowFilter, describe_drops
from hf_dual.data.loading import filtered
from hf_dual.data.request import DEFAULT_LANGUAGES, Row
from hf_dual.errors import InputError
from hf_dual.models.settings import check_languages

logger = logging.getLogger(__name__)


def run(flags: ShowData) -> None:
    given = [flags.source_lang] if flags.monolingual else [flags.source_lang, flags.target_lang]
    languages = tuple(own or usual for own, usual in zip(given, DEFAULT_LANGUAGES, strict=False))
    if not flags.monolingual:
        check_languages(*languages)
    limits = {name: getattr(flags, name) for name in ("max_words", "max_length_ratio", "deduplicate")}
    limits = {name: value for name, value in limits.items() if value is not None}
    if limits and not flags.filter:
        raise InputError(f"--{next(iter(limits))} goes with --filter.")
    row_filter = RowFilter(**limits)
    request = options.request(flags, languages, has_language_flags=True)
    corpora = [open_text(name, request, flags.split) for name in flags.data]
    sizes = [corpus.check() for corpus in corpora]
    if not flags.monolingual and any(size != 0 for size in sizes):
        next(iter(corpora[0]), None)  # a stream has not been read yet
        request.check_named(corpora[0].name, given)
    noun = "sentences" if flags.monolingual else "pairs"
    rows = filtered(corpora, row_filter) if flags.filter else (r for corpus in corpora for r in _complete(corpus, noun))
    for row in rows:
        print(options.json_line(dict(zip(languages, row, strict=True))))


def _complete(corpus: Corpus, noun: str) -> Iterator[Row]:
    """The rows without an empty side, and then a summary."""
    complete, empty, default_filter = 0, 0, RowFilter().fitted(corpus)
    droppable: Counter[str] = Counter()
    for row in corpus:
        if not all(row):
            empty += 1
            continue
        complete += 1
        if reason := default_filter.reason_to_drop(row):
            droppable[reason] += 1
        yield row
    if not complete:
        raise InputError(f"{corpus.name} holds no {noun}: {empty} rows have an empty side. Check the file and columns.")
    logger.info(
        f"{corpus.name}: {complete} {noun}; dropped {empty} with an empty side. "
        f"By default, training would also drop {describe_drops(droppable)}."
    )

"""What a run adds to its own sentence pairs: the respelt corpora of related languages, and dictionaries."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import cast

from hf_dual.bitext.dictionary import read_dictionary
from hf_dual.bitext.relatives import MOST_ROWS, in_our_spelling, open_relative, some, worth
from hf_dual.data import mixing
from hf_dual.data.holdout import without
from hf_dual.data.loading import training_rows
from hf_dual.data.mixing import Rows
from hf_dual.data.request import ReaderSettings, Request, SentencePair
from hf_dual.errors import InputError, without_flags
from hf_dual.plan.flags import DataSettings

logger = logging.getLogger(__name__)


@dataclass
class Additions:
    respelt: list[SentencePair] = field(default_factory=list)
    respelt_sides: set[int] = field(default_factory=set)
    repeats: int = 1  # how many times a real sentence pair counts beside those
    entries: list[SentencePair] = field(default_factory=list)  # of the dictionaries
    digests: dict[str, str] = field(default_factory=dict)  # by flag
    notes: list[str] = field(default_factory=list)

    def joined_to(self, pairs: Rows) -> Rows:
        """The rows to train on."""
        repeated = pairs
        for _ in range(1, self.repeats):
            repeated = mixing.concatenate(repeated, pairs)
        return mixing.concatenate(repeated, added) if (added := self.respelt + self.entries) else repeated


@contextmanager
def _with_own_remedy() -> Iterator[None]:
    """The flags for columns describe the parallel corpus alone."""
    try:
        yield
    except InputError as error:
        if "--encoding" in str(error):
            raise
        raise without_flags(error, "Give the file a header that names its two languages.") from None


def read_additions(
    settings: DataSettings,
    request: Request,
    pairs: Rows,
    texts: Sequence[Rows],
    monolingual: Sequence[Rows | None],
    validation: Sequence[SentencePair],
    unseen: frozenset[str],
) -> Additions:
    """`texts` has all sentences of each language, and `unseen` the keys of the sentences that nothing may train on."""
    found, languages = Additions(), request.languages
    request = replace(request, settings=ReaderSettings(encoding=settings.encoding))
    if dictionaries := settings.corpora("dictionary"):
        with _with_own_remedy():
            entries = [row for data in dictionaries for row in read_dictionary(data, request, mixing.sample(pairs))]
        found.entries = cast(list[SentencePair], without(entries, unseen))
        found.digests["dictionary"] = mixing.digest(entries)
    digests = []
    for data, code in zip(settings.corpora("related"), settings.related_lang or (), strict=True):
        if code in languages:
            raise InputError(f"--related_lang {code} is one of the run's own languages. Give that corpus as --train.")
        with _with_own_remedy():
            corpus, side = open_relative(data, code, request, [mixing.sample(text) for text in texts])
        if not mixing.sample(texts[side]):
            flag = ("--source_mono", "--target_mono")[side]
            raise InputError(f"To learn how {code} is respelt as {languages[side]}, give {flag} or --train.")
        given = training_rows(corpus, settings.row_filter(), settings.streaming)
        digests.append([code, mixing.digest(given)])
        logger.info(f"Learning how {code} is respelt as {languages[side]}.")
        rows = some(without(given, unseen), MOST_ROWS)
        rows = some(without(in_our_spelling(rows, side, pairs, monolingual[side] or []), unseen), MOST_ROWS)
        repeats, note = 1, f"The run starts from {len(rows):,} sentence pairs of {code}, respelt as {languages[side]}."
        if not rows:
            raise InputError(f"{corpus.name} holds nothing but validation or test sentences, which are left out.")
        if mixing.sample(pairs):
            repeats, finding = worth(rows, side, pairs, texts[side], validation, languages[side])
            note = f"The {len(rows):,} respelt sentence pairs of {code} are "
            note += (
                f"used, and a real pair counts {repeats} times" if repeats > 1 else "used" if repeats else "left out"
            )
            note += f": {finding}."
        logger.info(note)
        found.notes.append(note)
        if repeats:
            found.respelt += rows
            found.respelt_sides.add(side)
            found.repeats = max(found.repeats, repeats)
    found.digests |= {"related": mixing.digest(digests)} if digests else {}
    return found

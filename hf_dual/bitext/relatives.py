"""The corpus of a related language: which of the two languages it stands for, and how much it should count."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

from hf_dual.bitext.document_corpus import open_text
from hf_dual.bitext.respelling import respelt
from hf_dual.data import mixing
from hf_dual.data.corpus import Corpus
from hf_dual.data.request import Request, SentencePair
from hf_dual.errors import InputError
from hf_dual.evaluation.metrics import BLEU, CHRF, Output
from hf_dual.phrases.aligned import AlignedCorpus
from hf_dual.phrases.corpus import align_corpus
from hf_dual.phrases.decoder import PhraseDecoder, train_phrases, with_no_phrases
from hf_dual.runtime.speed import gc_disabled

logger = logging.getLogger(__name__)

MOST_ROWS = 200_000  # of a relative's corpus, and sentences of the language that it is respelt as
_TRIAL_ROWS, _TRIAL_SENTENCES = 8000, 400  # of each corpus, and of the validation set
_REPEATS = (1, 3)  # how many times a real sentence pair may count
_LEAST_GAIN = 0.5  # in BLEU and in chrF, for a relative to be used


class Relative(NamedTuple):
    corpus: Corpus  # whose rows have the shared language first
    side: int  # of the language that the relative stands for


def open_relative(data: Any, code: str, request: Request, texts: Sequence[Sequence[str]]) -> Relative:
    """If the corpus has both of the run's languages, some of their `texts` tell which one the relative is like."""
    found, errors = list[Relative](), list[InputError]()
    for side in (1, 0):
        own = replace(request, languages=(request.languages[1 - side], code), named=set())
        try:
            next(iter(corpus := open_text(data, own)), None)
        except InputError as error:
            errors.append(error)
        else:
            found += [Relative(corpus, side)] * (own.languages[0] in own.named)
    if not found:
        raise InputError(
            f"--related needs a corpus of {code} with {' or '.join(request.languages)}, which names its two languages "
            f"by its files' endings or in a header. {errors[0] if errors else ''}".strip()
        )

    def likeness(relative: Relative) -> int:
        words = {word for text in texts[relative.side] for word in text.split()}
        return sum(word in words for row in islice(relative.corpus, 500) for word in row[1].split())

    return max(found, key=likeness) if found[1:] else found[0]


def in_our_spelling(
    rows: Sequence[SentencePair], side: int, pairs: mixing.Rows, monolingual: mixing.Rows
) -> list[SentencePair]:
    """A relative's `rows` as sentence pairs of the run's two languages."""
    with gc_disabled():
        return _oriented(respelt(rows, _oriented(some(pairs, MOST_ROWS), side), some(monolingual, MOST_ROWS)), side)


def worth(
    rows: Sequence[SentencePair],
    side: int,
    pairs: mixing.Rows,
    text: mixing.Rows,
    validation: Sequence[SentencePair],
    language: str,
) -> tuple[int, str]:
    """How many times a real pair should count beside the respelt `rows`, or 0 if they do not help; and the scores.

    A phrase table into the `language` of that `side` is the judge, since it takes seconds to make.
    """
    ours, theirs = (_oriented(some(own, _TRIAL_ROWS), side) for own in (pairs, rows))
    sources, references = zip(*_oriented(mixing.evenly_spaced(validation, _TRIAL_SENTENCES), side), strict=True)

    def scores(corpus: AlignedCorpus, empty: PhraseDecoder) -> tuple[float, float]:
        written = [best.text for (best,) in train_phrases(corpus, (), empty).translate(sources)]
        output = Output(language, [*sources], [*references], written)
        return BLEU.score(output), CHRF.score(output)

    with gc_disabled():
        both, real = align_corpus(ours + theirs), {"".join(x.split()) for x, _ in ours}
        empty = with_no_phrases(some(text, MOST_ROWS), both)
        again = [number for number, (x, _) in enumerate(both.pairs) if "".join("".join(x).split()) in real]
        alone, mixed = scores(align_corpus(ours), empty), {}
        for repeats in _REPEATS:
            numbers = [*range(len(both.pairs)), *again * (repeats - 1)]
            mixed[repeats] = scores(
                AlignedCorpus([both.pairs[n] for n in numbers], [both.links[n] for n in numbers]), empty
            )
    repeats = max(mixed, key=lambda own: sum(mixed[own]))
    helps = all(new > old + _LEAST_GAIN for new, old in zip(mixed[repeats], alone, strict=True))
    finding = (
        f"a trial phrase table into {language} has {mixed[repeats][0]:.1f} validation BLEU and {mixed[repeats][1]:.1f} "
        f"chrF with it, and {alone[0]:.1f} and {alone[1]:.1f} without"
    )
    return repeats * helps, finding


def some(rows: mixing.Rows, most: int) -> list[Any]:
    return list(islice(mixing.shuffled(rows, "related"), most))


def _oriented(pairs: Sequence[SentencePair], side: int) -> list[SentencePair]:
    """With that side second, or back again."""
    return [(row[1 - side], row[side]) for row in pairs]

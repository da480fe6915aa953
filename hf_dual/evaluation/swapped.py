"""Noticing text that is given under the other language's name, from the dual model's own scores."""

from collections.abc import Sequence

from hf_dual.data.request import SentencePair
from hf_dual.errors import InputError
from hf_dual.models.base import BaseDirection, BaseDualModel

_SAMPLE = 48
# Text counts as swapped if at least _MOST of it costs under _CLEARLY of its nats the other way round. Models that
# know neither language find both ways about equally improbable, so they accuse nothing.
_MOST, _CLEARLY = 2 / 3, 0.9


def swapped_sides(model: BaseDualModel, pairs: Sequence[SentencePair], name: str) -> str | None:
    """A sentence that says so, if the translators find `pairs` far more probable with their sides exchanged."""
    sample = _sample([(x, y) for x, y in pairs if x and y and x != y])
    turned = [(y, x) for x, y in sample]
    as_given, exchanged = (
        list(map(sum, zip(model.xy.score(there), model.yx.score(back), strict=True)))
        for there, back in ((sample, turned), (turned, sample))
    )
    if not _is_better(exchanged, as_given):
        return None
    source, target = model.config.languages
    return (
        f"The two sides of {name} look swapped: the model finds its {source} side to be {target} and its {target} side "
        f"{source}. Exchange the files or the columns, or give --source_column and --target_column."
    )


def refuse_swapped_sides(model: BaseDualModel, pairs: Sequence[SentencePair], name: str) -> None:
    if finding := swapped_sides(model, pairs, name):
        raise InputError(finding)


def refuse_other_language(model: BaseDualModel, direction: BaseDirection, sentences: Sequence[str]) -> None:
    """For monolingual text that `direction` is to translate."""
    own, other = model.language_model(direction.source_lang), model.language_model(direction.target_lang)
    if own and other and _is_better(other.score(_sample(sentences)), own.score(_sample(sentences))):
        raise InputError(
            f"The dual model finds the monolingual {direction.source_lang} text to be {direction.target_lang}. "
            "Exchange --source_mono and --target_mono, or check the file."
        )


def _sample(rows: Sequence) -> list:
    return list(rows[:: max(1, len(rows) // _SAMPLE)][:_SAMPLE])


def _is_better(exchanged: Sequence[float], as_given: Sequence[float]) -> bool:
    better = [other > _CLEARLY * own for other, own in zip(exchanged, as_given, strict=True)]
    return bool(better) and sum(better) >= _MOST * len(better)

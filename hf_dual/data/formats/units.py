"""The units of a bilingual file, such as PO or XLIFF, as the rows of a corpus."""

import logging
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from hf_dual.data.access_keys import without_access_keys
from hf_dual.data.languages import closeness
from hf_dual.data.request import NO_CONTEXT, Context, Request, Row, WideRow
from hf_dual.errors import InputError

logger = logging.getLogger(__name__)


class Unit(NamedTuple):
    source: str
    target: str
    is_draft: bool  # whether its target awaits review, as a machine's does
    details: dict[str, str]
    context: Context = NO_CONTEXT


def rows_of_units(
    units: Iterable[Unit], stated: tuple[str | None, str | None], where: object, request: Request
) -> Iterator[Row]:
    """`stated` are the languages that the file gives for its sources and its targets."""
    sides, left_out = _sides(stated, where, request), 0
    for unit in units:
        texts = (unit.target if side else unit.source for side in sides)
        row = as_meant(
            tuple(text.strip() if request.is_for_memory else " ".join(text.split()) for text in texts), request
        )
        if 1 in sides and (not unit.target.strip() or (unit.is_draft and not request.is_for_review)):
            left_out += 1
        elif request.is_for_memory:
            yield WideRow.of(row, {"context": unit.context})
        else:
            yield WideRow.of(row, unit.details, int(unit.details.get("line", 0))) if request.keeps_columns else row
    if left_out:
        why = "have no translation" if request.is_for_review else "have no translation, or one that awaits review"
        logger.warning(f"{where}: {left_out:,} units are left out, which {why}.")


def as_meant(row: Row, request: Request) -> Row:
    """Without the marks of access keys, unless a memory or a review needs the text as it is."""
    return row if request.is_for_memory or request.is_for_review or len(row) < 2 else without_access_keys(*row)


def _sides(stated: tuple[str | None, str | None], where: object, request: Request) -> list[int]:
    """For each requested language, 0 if the sources are in it and 1 if the targets are."""

    def fit(sides: list[int]) -> int:
        labels = [(language, stated[side]) for language, side in zip(request.languages, sides, strict=True)]
        fits = [closeness(language, label) for language, label in labels if label]
        return sum(fits) if all(fits) else -1

    if len(request.languages) == 1 and not any(stated):
        raise InputError(f"{where} is a gettext or XLIFF file that names no language, so it has no text in just one.")
    sides = max([[0, 1], [1, 0]] if len(request.languages) == 2 else [[0], [1]], key=fit)
    if fit(sides) < 0:
        present = [label for label in stated if label]
        missing = [code for code in request.languages if not any(closeness(code, label) for label in present)]
        raise request.lacking(where, (missing or request.languages)[-1], present, "languages")
    if fit(sides) > 0:
        request.named.update(request.languages)
    return sides

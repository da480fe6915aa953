"""eBible's convention for verses that were translated together: the first line has their text, the others `<range>`."""

from collections.abc import Iterable, Iterator

from hf_dual.data.request import Row, WideRow

RANGE = "<range>"


def joining_ranges(rows: Iterable[Row]) -> Iterator[Row]:
    """A row that has the mark on any side is joined to the row above, on every side."""
    verses: list[Row] = []
    for row in rows:
        if verses and RANGE not in row:
            yield _joined(verses)
            verses = []
        verses.append(row)
    if verses:
        yield _joined(verses)


def _joined(verses: list[Row]) -> Row:
    """A side that lacks one of the verses translates only a part of the other, so it counts as empty."""
    if len(verses) == 1 and RANGE not in verses[0]:
        return verses[0]
    sides = zip(*verses, strict=True)
    row = tuple(" ".join(text for text in side if text != RANGE) if all(side) else "" for side in sides)
    return WideRow.of(row, verses[0].others, verses[0].line) if isinstance(verses[0], WideRow) else row

"""Documents as a corpus: two files or folders that translate each other, or those of one language."""

import logging
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from hf_dual.data.corpus import Corpus, open_corpus
from hf_dual.data.formats.aligned import uncompressed_name
from hf_dual.data.languages import closeness
from hf_dual.data.request import Request, Row, SentencePair
from hf_dual.documents.folders import files_below, is_hidden
from hf_dual.documents.formats import FORMATS, LINES
from hf_dual.errors import InputError

logger = logging.getLogger(__name__)

_PROSE = ("markdown", "html", "docx", "srt", "vtt")  # the formats that are never a corpus of their own
_SPLIT = re.compile(r"(?i)(?<![a-z])(?:train|val|valid|validation|dev|test)(?![a-z])")
_NAME_PART = re.compile(r"[A-Za-z]{2,3}[-_](?:[A-Z]{2}|[A-Z][a-z]{3})(?![^\W_])|[^\W_]+")


class File(NamedTuple):
    path: Path
    name: str  # relative to its folder
    sentences: list[str]
    lines: list[int]  # of each sentence


class AlignedPair(NamedTuple):
    pair: SentencePair
    score: float  # the probability of this link
    file: str
    source_lines: list[int]
    target_lines: list[int]


def open_text(data: Any, request: Request, split: str = "train", streaming: bool = True) -> Corpus:
    """As `open_corpus`, and it takes documents too."""
    paths = [Path(part).expanduser() for part in str(data).split("::")] if isinstance(data, str | Path) else []
    if len(paths) != len(request.languages) or not all(_holds_documents(path, bool(paths[1:])) for path in paths):
        return open_corpus(data, request, split, streaming)
    if paths[1:]:
        pairs = cache(lambda: [own.pair for own in align_files(paths, request.languages, request.settings.encoding)])
        return Corpus(str(data), lambda: iter(pairs()), paths=paths)

    def read() -> Iterator[Row]:
        files = _read(paths[0], request.languages[0], request.settings.encoding, split=True)
        return ((sentence,) for file in files for sentence in file.sentences)

    return Corpus(str(data), read, paths=paths)


def align_files(
    paths: Sequence[Path],
    languages: Sequence[str],
    encoding: str | None = None,
    split: bool = True,
    judge: Callable[[list[SentencePair]], Sequence[float]] | None = None,
) -> list[AlignedPair]:
    """`paths` are two files or two folders. A file of a folder that cannot be read or paired is named and left out."""
    from hf_dual.bitext.aligner import align_documents, joined  # whose libraries other corpora do without

    if missing := [path for path in paths if not path.exists()]:
        raise InputError(f"{missing[0]} does not exist. Give two files or two folders.")
    if paths[0].is_dir() != paths[1].is_dir() or paths[0].samefile(paths[1]):
        raise InputError(f"Give two files or two folders, one for each language; not {paths[0]} and {paths[1]}.")
    xs, ys = (list(_read(path, own, encoding, split)) for path, own in zip(paths, languages, strict=True))
    originals = {tuple(file.sentences): file for file in xs}
    for copy in [file for file in ys if tuple(file.sentences) in originals]:
        logger.warning(f"Left out {copy.path}, which has the very text of {originals[tuple(copy.sentences)].path}.")
        ys.remove(copy)
    twins = _twins(xs, ys, languages) if paths[0].is_dir() else [(0, 0)]
    x_texts, y_texts = ([file.sentences for file in own] for own in (xs, ys))
    aligned = align_documents(x_texts, y_texts, twins, judge) if ys else []
    if not aligned:
        raise InputError(f"Nothing in {paths[1]} seems to translate {paths[0]}. Check both, and their languages.")
    for side, files in enumerate((xs, ys)):
        paired = {own[side] for own in aligned}
        for file in (file for number, file in enumerate(files) if number not in paired):
            logger.warning(f"Left out {file.path}, since no file of {paths[1 - side]} seems to translate it.")
    found = [
        AlignedPair(
            (joined(xs[x].sentences, link.xs), joined(ys[y].sentences, link.ys)),
            round(link.belief, 3),
            xs[x].name,
            sorted({xs[x].lines[number] for number in link.xs}),
            sorted({ys[y].lines[number] for number in link.ys}),
        )
        for x, y, links in aligned
        for link in links
    ]
    counts = [f"{sum(len(file.sentences) for file in own):,}" for own in (xs, ys)]
    logger.info(
        f"Aligned {len(aligned):,} of {len(xs):,} documents: {len(found):,} sentence pairs, from {counts[0]} and "
        f"{counts[1]} sentences."
    )
    return found


def _holds_documents(path: Path, is_one_of_two: bool) -> bool:
    """A lone folder may also be a data set, whose files have records or the names of splits."""
    if not path.is_dir():
        return path.is_file() and _format(path) in _PROSE
    if is_one_of_two:
        return True
    files = [file for file in files_below(path) if not is_hidden(file, path) and file.stem.upper() != "README"]
    formats, has_splits = set(map(_format, files)), any(_SPLIT.search(str(file.relative_to(path))) for file in files)
    return not formats.isdisjoint(_PROSE) or (LINES in formats and not has_splits)


def _format(path: Path) -> str | None:
    return FORMATS.get(Path(uncompressed_name(path)).suffix[1:].lower())


def _read(path: Path, language: str, encoding: str | None, split: bool) -> Iterator[File]:
    from hf_dual.documents.prose import sentences_of  # whose libraries other corpora do without

    has_text = False
    for file in [own for own in files_below(path) if not is_hidden(own, path)] if path.is_dir() else [path]:
        try:
            if not (found := sentences_of(file, language, encoding, split)):
                raise InputError(f"{file} has no text.")
        except InputError as error:
            if file == path:
                raise
            logger.warning(f"Left out a file that cannot be read. {error}")
        else:
            has_text, name = True, file.relative_to(path).as_posix() if file != path else file.name
            yield File(file, name, [own.text for own in found], [own.line for own in found])
    if not has_text:
        raise InputError(f"{path} holds no document that can be read.")


def _twins(xs: Sequence[File], ys: Sequence[File], languages: Sequence[str]) -> list[tuple[int, int]]:
    """The files whose names differ only in the language or, failing that, in the extension too."""
    found: dict[int, int] = {}
    for has_extension in (True, False):
        by_key = defaultdict[tuple[str, ...], tuple[list[int], list[int]]](lambda: ([], []))
        for side, (files, taken) in enumerate(((xs, set(found)), (ys, set(found.values())))):
            for number, file in enumerate(files):
                name = file.name if has_extension else file.name.removesuffix(file.path.suffix)
                parts = (own for own in _NAME_PART.findall(name) if not _names_a_language(own, tuple(languages)))
                by_key[tuple(map(str.casefold, parts))][side].extend([number] * (number not in taken))
        found |= {x[0]: y[0] for x, y in by_key.values() if len(x) == len(y) == 1}
    return sorted(found.items())


@cache
def _names_a_language(part: str, languages: tuple[str, ...]) -> bool:
    return any(closeness(language, part, languages) for language in languages)

"""Plain text: line-aligned files with a common prefix, one for each language."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from pathlib import Path

from hf_dual.data.languages import match_languages, parse_tag, unknown_language
from hf_dual.data.request import Request, Row
from hf_dual.data.text import COMPRESSION_SUFFIXES, read_lines
from hf_dual.errors import InputError


def uncompressed_name(path: Path) -> str:
    return path.stem if path.suffix.lower() in COMPRESSION_SUFFIXES else path.name


def files_with_prefix(prefix: Path, request: Request) -> dict[Path, str]:
    """The files `prefix.LANG`, compressed or not, each with its LANG."""
    start = f"{prefix.name}."
    entries = sorted(prefix.parent.iterdir()) if prefix.parent.is_dir() else []
    suffixes = {path: uncompressed_name(path)[len(start) :] for path in entries if path.name.startswith(start)}
    return {
        path: suffix
        for path, suffix in suffixes.items()
        if "." not in suffix and (suffix in request.languages or parse_tag(suffix)) and path.is_file()
    }


def choose_files(prefix: Path, files: dict[Path, str], request: Request) -> list[Path]:
    suffixes = list(dict.fromkeys(files.values()))
    chosen = []
    for language, index in zip(request.languages, match_languages(request.languages, suffixes, prefix), strict=True):
        if index is None:
            raise unknown_language(f"{prefix}.{language} does not exist; {prefix}", language, suffixes, "languages")
        paths = [path for path, suffix in files.items() if suffix == suffixes[index]]
        if len(paths) > 1:
            raise InputError(f"Both {paths[0]} and {paths[1]} exist. Move the one that is not meant.")
        chosen.append(paths[0])
    return chosen


def read_aligned(paths: Sequence[Path], request: Request) -> Iterator[Row]:
    """Blank lines after the other file's end are allowed, since they cannot have shifted anything."""
    lines = zip_longest(*(read_lines(path, request.settings.encoding) for path in paths))
    for count, row in enumerate(lines):
        if None not in row:
            yield tuple(map(str.strip, row))
            continue
        longer = 1 - row.index(None)
        counts, has_text = [count, count], bool(row[longer].strip())
        counts[longer] += 1
        for surplus in lines:
            counts[longer] += 1
            has_text = has_text or bool(surplus[longer].strip())
        if has_text:
            raise InputError(
                f"{paths[0]} has {counts[0]} lines but {paths[1]} has {counts[1]}, so line {count + 1} has no "
                "partner and earlier ones may be shifted. Align the files so that each line translates its twin."
            )

"""Plain text: line-aligned files, one for each language."""

import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from pathlib import Path

from hf_dual.data.languages import match_languages, parse_tag
from hf_dual.data.request import Request, Row
from hf_dual.data.text import COMPRESSION_SUFFIXES, first_characters, read_lines
from hf_dual.errors import InputError

# Text files whose lines are not sentences, by how they start.
_NOT_SENTENCES = {
    r"(?m)\AWEBVTT|^[\d:]{4,}[,.]\d+ *(-->|,) *[\d:]{4,}[,.]\d+|\A\[Script Info]|\A(\{\d+}){2}": "subtitles",
    r"(?i)\A\s*<(\?xml|!doctype|html|(src|ref|tst)set)\b": "an XML or HTML document",
    r"\A(\{\\rtf|%PDF-)": "an RTF or PDF document",
    r'(?m)^msgid ".*\s+msgstr "': "a gettext catalogue",
    r'\A\s*\[?\s*\{\s*"[^"\n]+"\s*:': "JSON, which is read from a file named .json or .jsonl",
}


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
            raise request.lacking(f"{prefix}.{language} does not exist; {prefix}", language, suffixes, "languages")
        paths = [path for path, suffix in files.items() if suffix == suffixes[index]]
        if len(paths) > 1:
            raise InputError(f"Both {paths[0]} and {paths[1]} exist. Move the one that is not meant.")
        chosen.append(paths[0])
    request.named.update(request.languages)
    return chosen


def named_files(name: str, request: Request) -> list[Path]:
    """Those of `SOURCE_FILE::TARGET_FILE`."""
    paths = [Path(part).expanduser() for part in name.split("::")]
    if len(paths) != len(request.languages):
        remedy = "two, as SOURCE_FILE::TARGET_FILE" if len(request.languages) == 2 else "one for monolingual text"
        raise InputError(f"{name} names {len(paths)} files. Give {remedy}.")
    for path in paths:
        if not path.is_file():
            raise InputError(f"{path} is not a file. Give two line-aligned files as SOURCE_FILE::TARGET_FILE.")
    if paths[0].samefile(paths[1]):
        raise InputError(f"{name} names one file twice. Give one for each language.")
    first, second = (
        [lang for lang in request.languages if any(_names(part, lang) for part in path.name.split("."))]
        for path in paths
    )
    if (*second, *first) == request.languages and first and second:
        raise InputError(f"{name} has the {first[0]} file first, but the source is {second[0]}. Swap the two.")
    named = zip(request.languages, (first, second), strict=True)
    request.named.update(language for language, own in named if language in own)
    return paths


def advice_for_folder(folder: Path, request: Request) -> str:
    """How to give two of its files, if their names have the languages, as those of FLORES do."""
    files = [path for path in sorted(folder.rglob("*")) if path.is_file()]
    fitting = [
        [path for path in files if any(_names(part, language) for part in path.name.split("."))]
        for language in request.languages
    ]
    example = f", such as {'::'.join(str(own[0]) for own in fitting)}" if all(fitting) else ""
    return f"For line-aligned files, give their common prefix, or name both as SOURCE_FILE::TARGET_FILE{example}."


def _names(label: str, language: str) -> bool:
    return match_languages((language,), [label], label) == [0]


def _check_sentences(path: Path, encoding: str | None) -> None:
    start = first_characters(path, encoding)[:2000]
    for pattern, kind in _NOT_SENTENCES.items():
        if found := re.search(pattern, start):
            line = start.count("\n", 0, found.start()) + 1
            raise InputError(f"{path}, line {line}: the file holds {kind}. Give its text alone, a sentence to a line.")


def read_aligned(paths: Sequence[Path], request: Request) -> Iterator[Row]:
    """Blank lines after the other file's end are allowed, since they cannot have shifted anything."""
    for path in paths:
        _check_sentences(path, request.settings.encoding)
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

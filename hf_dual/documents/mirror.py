"""Translating a whole folder into another: its documents are translated, and its other files copied."""

import logging
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from hf_dual.check.checker import DualChecker
from hf_dual.data.mixing import chunks
from hf_dual.data.whole import read_whole
from hf_dual.documents.folders import files_below, is_hidden
from hf_dual.documents.formats import FORMATS
from hf_dual.documents.journal import JOURNAL_FILE, Journal, digest
from hf_dual.documents.markdown_sites import linked_fragments
from hf_dual.documents.translation import BLOCK, lines_of, translated
from hf_dual.errors import InputError
from hf_dual.runtime.progress import progress_bar
from hf_dual.text.translator import Line, LineTranslation, LineTranslator

logger = logging.getLogger(__name__)

# Files that programs read, though they have the extension of a document.
_NOT_PROSE = re.compile(
    r"(?i)(?:package(?:-lock)?|[tj]sconfig[\w.-]*|composer|manifest|deno|vercel|firebase|renovate|[\w.-]*(?:config|schema))"
    r"\.json|(?:robots|ads|security|requirements[\w-]*|constraints|runtime|CMakeLists)\.txt|(?:licen[cs]e|copying)\.\w+"
)
_GROUP_BYTES = 2**26  # of the documents that wait for their translations at once


class Tools(NamedTuple):
    translator: LineTranslator
    checker: DualChecker | None


class _Document(NamedTuple):
    name: str
    format: str
    source: str  # the digest of all that its translation follows from
    data: bytes = b""


@dataclass
class _Known:
    """Stands in for a document's `LineTranslator`, with the lines of many documents translated together."""

    languages: tuple[str, str]
    results: dict[Line, LineTranslation] = field(default_factory=dict)

    def translate(self, lines: Sequence[Line]) -> list[LineTranslation]:
        return [self.results[line] for line in lines]


class Mirror:
    """`settings` stands for all but a file's content that its translation depends on."""

    def __init__(self, folder: Path, output: Path, settings: str, encoding: str | None) -> None:
        if folder.resolve().is_relative_to(output.resolve()):
            raise InputError(f"--output {output} is or holds the input folder. Choose a folder of its own.")
        if output.exists() and not output.is_dir():
            raise InputError(f"--input is a folder, but --output {output} is a file. Give a folder.")
        self.folder, self.output, self.settings, self.encoding = folder, output, settings, encoding
        self.journal, self.counts, self.failed = Journal(output), Counter[str](), list[str]()
        self.fragments: set[str] = set()

    def run(self, open_tools: Callable[[], Tools]) -> None:
        """The model is opened only if there is something to translate."""
        names = self._names()
        for name in (name for name in names if self._format(name) == "markdown"):
            with self._naming_failure(name):
                self.fragments |= linked_fragments((self.folder / name).read_text("utf-8", "replace"))
        waiting = [*self._sort_out(name for name in names if name not in self.failed)]
        tools = open_tools() if any(own.format for own in waiting) else None
        for name, _, source, _ in (own for own in waiting if not own.format):
            with self._naming_failure(name):
                self.journal.write(name, source, self.folder / name)
                self.counts["copied"] += 1
        if tools:
            self._translate([own for own in waiting if own.format], tools)
        if gone := sorted(name for name in self.journal.names() - {*names} if (self.output / name).exists()):
            logger.info(f"These files stay in {self.output}, though their sources are gone: {', '.join(gone)}.")
        self.journal.close()
        kinds = "translated", "copied", "unchanged", "kept as edited"
        logger.info(f"{self.output}: " + ", ".join(f"{self.counts[kind]:,} {kind}" for kind in kinds) + ".")
        if self.failed:
            listed = ", ".join(self.failed[:10]) + ", …" * bool(self.failed[10:])
            raise InputError(f"{len(self.failed):,} of {len(names):,} files failed, for the reasons above: {listed}")

    def _names(self) -> list[str]:
        """Without the output, and without other translations of the folder that lie in it."""
        files = files_below(self.folder)
        outputs = {file.parent for file in files if file.name == JOURNAL_FILE} - {self.folder}
        outputs.add(self.folder / os.path.relpath(self.output.resolve(), self.folder.resolve()))
        kept = [file for file in files if file.name != JOURNAL_FILE and outputs.isdisjoint(file.parents)]
        if not kept:
            raise InputError(f"The folder {self.folder} holds no files.")
        return [file.relative_to(self.folder).as_posix() for file in kept]

    def _format(self, name: str) -> str:
        """Nothing for a file that is copied."""
        path = self.folder / name
        is_copied = is_hidden(path, self.folder) or _NOT_PROSE.fullmatch(path.name) or "node_modules/" in name
        return "" if is_copied else FORMATS.get(path.suffix[1:].lower(), "")

    def _sort_out(self, names: Iterator[str]) -> Iterator[_Document]:
        """The files that have to be written."""
        for name in names:
            with self._naming_failure(name):
                if not (path := self.folder / name).is_file():
                    raise InputError(f"{path} is a link to a folder or to nothing, or is no ordinary file.")
                format = self._format(name)
                source, earlier = digest(path) + (f"-{self.settings}" if format else ""), self.journal.source_of(name)
                if earlier is None:
                    self._keep(name)
                elif earlier == source:
                    self.counts["unchanged"] += 1
                else:
                    yield _Document(name, format, source)

    def _keep(self, name: str) -> None:
        self.counts["kept as edited"] += 1
        logger.warning(f"Kept {self.output / name}, which somebody has edited or put there. To renew it, delete it.")

    def _translate(self, documents: list[_Document], tools: Tools) -> None:
        languages, group, lines = tools.translator.languages, list[_Document](), dict[Line, None]()
        size = 0
        for document in progress_bar("translating", iterable=documents, unit="file"):
            with self._naming_failure(document.name):
                data = read_whole(path := self.folder / document.name)
                lines |= dict.fromkeys(lines_of(data, document.format, str(path), languages, self.encoding))
                group.append(document._replace(data=data))
                size += len(data)
            if len(lines) >= BLOCK or size >= _GROUP_BYTES or document is documents[-1]:
                self._write(group, [*lines], tools)
                group, lines, size = [], {}, 0

    def _write(self, group: list[_Document], lines: list[Line], tools: Tools) -> None:
        known = _Known(tools.translator.languages)
        for some in chunks(lines, 2 * BLOCK):
            known.results.update(zip(some, tools.translator.translate(some), strict=True))
        for name, format, source, data in group:
            with self._naming_failure(name):
                options = {"checker": tools.checker, "fragments": self.fragments, "is_one_of_many": True}
                content, _ = translated(data, format, str(self.folder / name), known, self.encoding, **options)  # type: ignore[arg-type]
                if self.journal.source_of(name) is None:  # it has been edited in the meantime
                    self._keep(name)
                else:
                    self.journal.write(name, source, content)
                    self.counts["translated"] += 1

    @contextmanager
    def _naming_failure(self, name: str) -> Iterator[None]:
        try:
            yield
        except (InputError, OSError, RecursionError) as error:
            cause = "it is nested too deeply." if isinstance(error, RecursionError) else error
            logger.warning(f"{name} failed: {cause}")
            self.failed.append(name)

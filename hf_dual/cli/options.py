"""From the flags that several commands share to the dual model, the data and the files, and their output format."""

import json
import math
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from hf_dual.data.characters import count_characters
from hf_dual.data.corpus import Corpus, open_corpus
from hf_dual.data.mixing import chunks
from hf_dual.data.request import Number, ReaderSettings, Request, Row, beside, known_codec
from hf_dual.data.text import line_blocks, read_lines
from hf_dual.decoding.decoder import warn_of_unknown_characters
from hf_dual.documents.formats import LINES, check_output_format
from hf_dual.engines.choice import EngineOptions, open_engines
from hf_dual.engines.exported import ExportedModel
from hf_dual.errors import InputError
from hf_dual.models.base import BaseDirection, BaseDualModel
from hf_dual.runtime.files import writing_text
from hf_dual.runtime.progress import progress_bar
from hf_dual.runtime.speed import gc_disabled
from hf_dual.storage.export_layout import is_export
from hf_dual.storage.names import CONVERSIONS_FOLDER
from hf_dual.storage.outputs import check_output
from hf_dual.text.resources import Encoded, files_of

if TYPE_CHECKING:
    from hf_dual.dual_model.model import DualModel

_BLOCK_LINES = 512
_ESCAPED = re.compile("[\x85\u2028\u2029\ud800-\udfff]")


def engine(flags: Any) -> EngineOptions:
    return EngineOptions(flags.engine, flags.compute_type, flags.batch_size)


def paths(flags: Any) -> tuple[Path | None, Path | None]:
    """Of the input and of the output; None is the standard one."""
    path, output = (None if name in (None, "-") else Path(name).expanduser() for name in (flags.input, flags.output))
    if output and output.is_dir():
        raise InputError(f"--output {output} is a folder, but the input is not. Give the name of a file.")
    if output:
        check_output("--output", output, [flags.model], [path or Path("/dev/stdin"), *resource_paths(flags)])
    return path, output


def resources(flags: Any) -> tuple[Encoded | None, list[Encoded]]:
    """The glossary and the memories."""
    encoding = flags.resource_encoding and known_codec(flags.resource_encoding)
    memories = [Encoded(name, encoding) for name in vars(flags).get("memory") or ()]
    return Encoded(flags.glossary, encoding) if flags.glossary else None, memories


def resource_paths(flags: Any) -> list[Path]:
    names = [vars(flags).get("glossary"), *(vars(flags).get("memory") or ())]
    return [path for name in names if name for path in files_of(name)]


@contextmanager
def line_files(flags: Any, description: str) -> Iterator[tuple[Iterator[list[str]], TextIO]]:
    """The input's lines in blocks, and where the results go. A file is read through first, to find any fault.

    From standard input each block is what has arrived so far, so a single line is answered at once.
    """
    encoding = flags.encoding and known_codec(flags.encoding)
    path, output = paths(flags)
    check_output_format(LINES, path, output, is_json=bool(flags.n_best or vars(flags).get("confidence")))

    def with_progress(path: Path, total: int) -> Iterator[list[str]]:
        with progress_bar(description, total=total, unit="line") as bar:
            for lines in chunks(read_lines(path, encoding), _BLOCK_LINES):
                yield lines
                bar.update(len(lines))

    with ExitStack() as stack:
        if path is None or path.is_fifo() or path.is_char_device():
            stream: Any = stack.enter_context(path.open("rb")) if path else sys.stdin.buffer
            blocks = line_blocks(stream, path or "Standard input", encoding)
        else:
            blocks = with_progress(path, total=sum(1 for _ in read_lines(path, encoding)))
        yield blocks, stack.enter_context(writing_text(output)) if output else sys.stdout


def open_dual_model(name: str, flags: Any) -> BaseDualModel:
    """A saved dual model or an export, on its engines."""
    if not is_export(folder := Path(name).expanduser()):
        return open_engines(load_dual_model(name, flags), engine(flags))
    given = [f"--{flag}" for flag in ("revision", "dtype", "device_map") if getattr(flags, flag)]
    if given := given + ["--engine transformers"] * (flags.engine == "transformers"):
        raise InputError(f"{name} is an export, which CTranslate2 runs as it is. Leave out {given[0]}.")
    return ExportedModel(folder, flags.device or "cpu", engine(flags))


def load_dual_model(name: str, flags: Any) -> "DualModel":
    with gc_disabled():
        import torch

        from hf_dual.dual_model.model import DualModel
        from hf_dual.models.loading import find_model

    device = flags.device or ("cuda" if torch.cuda.is_available() else "cpu")
    try:
        torch.empty(0, device=device)
    except (RuntimeError, AssertionError) as error:  # torch asserts when it was built without that backend
        raise InputError(f"--device {device} is not available: {str(error).splitlines()[0]}") from error
    folder = find_model(name, revision=flags.revision)
    model = DualModel.from_pretrained(folder, dtype=flags.dtype, device_map=flags.device_map)
    for direction in model.use_fast_paths(not flags.no_fast_paths).directions:  # no command changes the weights
        direction.conversions = folder / CONVERSIONS_FOLDER
    return model if flags.device_map else model.to(device)


def request(flags: Any, languages: tuple[str, ...], **options: Any) -> Request:
    settings = ReaderSettings(**{setting.name: getattr(flags, setting.name) for setting in fields(ReaderSettings)})
    return Request(languages, settings, **options)


def open_data(flags: Any, languages: tuple[str, ...], **wishes: bool) -> Corpus:
    return open_corpus(flags.data, request(flags, languages, **wishes), flags.split)


def record(languages: Sequence[str], row: Row, results: dict[str, Any]) -> dict[str, Any]:
    """A row's sentences, its other columns and the `results`. A column whose name is needed gets a prefix."""
    sentences = dict(zip(languages, row, strict=True))
    return sentences | beside(sentences | results, getattr(row, "others", {})) | results


class CharacterCount:
    """Of all that two directions are given, for one warning about the characters that each does not know."""

    def __init__(self, there: BaseDirection, back: BaseDirection) -> None:
        self.counts = {there: Counter[str](), back: Counter[str]()}

    def add(self, sources: Iterable[str], targets: Iterable[str]) -> None:
        for counts, texts in zip(self.counts.values(), (sources, targets), strict=True):
            counts += count_characters(texts)

    def warn(self) -> None:
        for direction, counts in self.counts.items():
            warn_of_unknown_characters(direction, counts)


def json_line(value: Any) -> str:
    """JSON that every reader takes as one line: null for NaN and infinity, and Unicode's line breaks escaped."""
    text = json.dumps(_finite(value), ensure_ascii=False, default=str)
    return _ESCAPED.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def _finite(value: Any) -> Any:
    if isinstance(value, Number):
        return _finite(json.loads(value))
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value

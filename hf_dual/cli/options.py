"""From the flags that several commands share to the pair, the data and the files, and their output format."""

import json
import math
import re
import sys
from argparse import Namespace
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
from hf_dual.decoding.engines.choice import EngineChoice
from hf_dual.decoding.translation import warn_of_unknown_characters
from hf_dual.documents.formats import LINES, check_output_format
from hf_dual.errors import InputError
from hf_dual.exported.layout import is_export
from hf_dual.exported.pair import ExportedPair
from hf_dual.models.texts import TextDirection, TextPair
from hf_dual.runtime.progress import progress_bar
from hf_dual.runtime.speed import gc_disabled
from hf_dual.saving.files import writing_text
from hf_dual.saving.names import CONVERSIONS_FOLDER
from hf_dual.saving.outputs import check_output
from hf_dual.text.aids import files_of

if TYPE_CHECKING:
    from hf_dual.models.pair import DualModel

_BLOCK_LINES = 512
_ESCAPED = re.compile("[\x85\u2028\u2029\ud800-\udfff]")


def rule(arguments: Namespace) -> dict[str, Any]:
    """The arguments of `choose_weights` that the flags give."""
    weights = {name: getattr(arguments, name) for name in ("alpha", "lm_weight", "length_bonus")}
    return weights | {"dual": not arguments.no_dual}


def engine(arguments: Namespace) -> EngineChoice:
    return EngineChoice(arguments.engine, arguments.compute_type, batch_size=arguments.batch_size)


def paths(arguments: Namespace) -> tuple[Path | None, Path | None]:
    """Of the input and of the output; None is the standard one."""
    path, output = (
        None if name in (None, "-") else Path(name).expanduser() for name in (arguments.input, arguments.output)
    )
    if output:
        check_output("--output", output, [arguments.pair], [path or Path("/dev/stdin"), *aid_paths(arguments)])
    return path, output


def aid_paths(arguments: Namespace) -> list[Path]:
    names = [vars(arguments).get("glossary"), *(vars(arguments).get("memory") or ())]
    return [path for name in names if name for path in files_of(name)]


@contextmanager
def line_files(arguments: Namespace, description: str) -> Iterator[tuple[Iterator[list[str]], TextIO]]:
    """The input's lines in blocks, and where the results go. A file is read through first, to find any fault.

    From standard input each block is what has arrived so far, so a single line is answered at once.
    """
    encoding = arguments.encoding and known_codec(arguments.encoding)
    path, output = paths(arguments)
    check_output_format(LINES, path, output, is_json=bool(arguments.n_best or vars(arguments).get("confidence")))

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


def open_pair(name: str, arguments: Namespace) -> TextPair:
    """A pair or an export."""
    if not is_export(folder := Path(name).expanduser()):
        return load_pair(name, arguments)
    given = [f"--{flag}" for flag in ("revision", "dtype", "device_map") if getattr(arguments, flag)]
    if given := given + ["--engine transformers"] * (arguments.engine == "transformers"):
        raise InputError(f"{name} is an export, which CTranslate2 runs as it is. Leave out {given[0]}.")
    return ExportedPair(folder, arguments.device or "cpu", is_int8=arguments.compute_type == "int8")


def load_pair(name: str, arguments: Namespace) -> "DualModel":
    with gc_disabled():
        import torch

        from hf_dual.models.pair import DualModel
        from hf_dual.saving.loading import find_pair

    if arguments.device_map and arguments.device:
        raise InputError("Give --device or --device_map, not both.")
    device = arguments.device or ("cuda" if torch.cuda.is_available() else "cpu")
    try:
        torch.empty(0, device=device)
    except (RuntimeError, AssertionError) as error:  # torch asserts when it was built without that backend
        raise InputError(f"--device {device} is not available: {str(error).splitlines()[0]}") from error
    folder = find_pair(name, revision=arguments.revision)
    pair = DualModel.from_pretrained(folder, dtype=arguments.dtype, device_map=arguments.device_map)
    for direction in pair.directions:  # no command changes the weights
        direction.conversions = folder / CONVERSIONS_FOLDER
    return pair if arguments.device_map else pair.to(device)


def request(arguments: Namespace, languages: tuple[str, ...], **options: Any) -> Request:
    settings = ReaderSettings(**{setting.name: getattr(arguments, setting.name) for setting in fields(ReaderSettings)})
    return Request(languages, settings, **options)


def open_data(arguments: Namespace, languages: tuple[str, ...], **wishes: bool) -> Corpus:
    return open_corpus(arguments.data, request(arguments, languages, **wishes), arguments.split)


def record(languages: Sequence[str], row: Row, results: dict[str, Any]) -> dict[str, Any]:
    """A row's sentences, its other columns and the `results`. A column whose name is needed gets a prefix."""
    sentences = dict(zip(languages, row, strict=True))
    return sentences | beside(sentences | results, getattr(row, "others", {})) | results


class CharacterCount:
    """Of all that two directions are given, for one warning about the characters that each does not know."""

    def __init__(self, there: TextDirection, back: TextDirection) -> None:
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

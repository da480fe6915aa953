"""The flags and the output format that several commands have in common."""

import json
import math
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any, TextIO

import torch

from hf_dual.console import Once
from hf_dual.data.corpus import Corpus, open_corpus
from hf_dual.data.mixing import chunks
from hf_dual.data.request import ReaderSettings, Request, known_codec
from hf_dual.data.text import line_blocks, read_lines
from hf_dual.errors import InputError
from hf_dual.files import writing_text
from hf_dual.inference.engines import COMPUTE_TYPES, ENGINES, EngineChoice
from hf_dual.models.opening import DEVICE_MAPS, DTYPES
from hf_dual.models.pair import DualModel
from hf_dual.progress import progress_bar

_BLOCK_LINES = 512
DATA_HELP = "Line-aligned files by their prefix or as SOURCE_FILE::TARGET_FILE; a table, JSON or XML file; a data set."


def add_pair(parser: ArgumentParser, nargs: str | None = None) -> None:
    parser.add_argument("pair", metavar="PAIR", nargs=nargs, help="A folder that a run wrote, or a Hub id.")
    parser.add_argument("--revision", help="A branch, tag or commit of a pair on the Hub.")
    parser.add_argument("--device", help="Such as cpu, cuda:1 or mps. By default a CUDA GPU, if there is one.")
    parser.add_argument("--device_map", choices=DEVICE_MAPS, help="Spread each model over the GPUs.")
    parser.add_argument("--dtype", choices=DTYPES, help="Of the models' weights. By default as they were saved.")
    parser.add_argument("--engine", choices=ENGINES, default="auto", help="auto: CTranslate2 on a CPU, where it can.")
    parser.add_argument("--compute_type", choices=COMPUTE_TYPES, default="float32", help="int8 needs CTranslate2.")
    parser.add_argument("--batch_size", type=int, help="Most sentences in one batch. Lower it to use less memory.")
    parser.add_argument("--no_fast_paths", action="store_true", help="Run no tuned code: the same results, but later.")


def add_decoding(parser: ArgumentParser, several_alphas: bool = False) -> None:
    parser.add_argument("--num_beams", type=int, metavar="K", help="The beam size. By default the pair's own.")
    either = parser.add_mutually_exclusive_group()
    about = "Rank by A·log P(y|x) + (1−A)·log P(x|y)." + " Repeat it for a row each." * several_alphas
    either.add_argument("--alpha", type=float, metavar="A", action="append" if several_alphas else "store", help=about)
    either.add_argument("--no_dual", action="store_true", help="Plain beam search, not the pair's tuned weights.")
    parser.add_argument("--lm_weight", type=float, metavar="W", help="Add W·log P(y), from the language model.")
    parser.add_argument("--length_bonus", type=float, metavar="B", help="Add B for each character of y.")


def rule(arguments: Namespace) -> dict[str, Any]:
    """The arguments of `choose_weights` that the flags give."""
    weights = {name: getattr(arguments, name) for name in ("alpha", "lm_weight", "length_bonus")}
    return weights | {"dual": not arguments.no_dual}


def engine(arguments: Namespace) -> EngineChoice:
    return EngineChoice(arguments.engine, arguments.compute_type, batch_size=arguments.batch_size)


def add_files(parser: ArgumentParser) -> None:
    parser.add_argument("--input", metavar="FILE", action=Once, help="Read this file, not standard input.")
    parser.add_argument("--output", metavar="FILE", action=Once, help="Write this file, once the work is complete.")
    parser.add_argument("--encoding", help="Of the input, unless it has a byte-order mark: UTF-8. Output is UTF-8.")


@contextmanager
def line_files(arguments: Namespace, description: str) -> Iterator[tuple[Iterator[list[str]], TextIO]]:
    """The input's lines in blocks, and where the results go. A file is read through first, to find any fault.

    From standard input each block is what has arrived so far, so a single line is answered at once.
    """
    encoding = arguments.encoding and known_codec(arguments.encoding)
    path = None if arguments.input in (None, "-") else Path(arguments.input).expanduser()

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
        is_file = arguments.output not in (None, "-")
        yield blocks, stack.enter_context(writing_text(Path(arguments.output).expanduser())) if is_file else sys.stdout


def add_data(parser: ArgumentParser, split: str) -> None:
    parser.add_argument("--data", metavar="DATA", required=True, action=Once, help=DATA_HELP)
    add_reader(parser, split)


def add_reader(parser: ArgumentParser, split: str) -> None:
    group = parser.add_argument_group("reading DATA")
    group.add_argument("--split", default=split, action=Once, help=f"The split of a data set. By default {split}.")
    group.add_argument("--streaming", action="store_true", help="Accepted as in a recipe; DATA always streams here.")
    for setting in fields(ReaderSettings):
        group.add_argument(f"--{setting.name}", action=Once, **setting.metadata)


def load_pair(name: str, arguments: Namespace) -> DualModel:
    loading = {"revision": arguments.revision, "dtype": arguments.dtype}
    if arguments.device_map:
        if arguments.device:
            raise InputError("Give --device or --device_map, not both.")
        return DualModel.from_pretrained(name, **loading, device_map=arguments.device_map)
    device = arguments.device or ("cuda" if torch.cuda.is_available() else "cpu")
    try:
        torch.empty(0, device=device)
    except (RuntimeError, AssertionError) as error:  # torch asserts when it was built without that backend
        raise InputError(f"--device {device} is not available: {str(error).splitlines()[0]}") from error
    return DualModel.from_pretrained(name, **loading).to(device)


def open_data(arguments: Namespace, languages: tuple[str, ...], name: str | None = None) -> Corpus:
    settings = ReaderSettings(**{setting.name: getattr(arguments, setting.name) for setting in fields(ReaderSettings)})
    return open_corpus(name or arguments.data, Request(languages, settings), arguments.split)


def json_line(value: Any) -> str:
    """JSON that every reader takes as one line: null for NaN and infinity, and Unicode's line breaks escaped."""
    text = json.dumps(_finite(value), ensure_ascii=False)
    return text.replace("\x85", "\\u0085").replace("\u2028", "\\u2028").replace("\u2029", "\\u2029")


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value

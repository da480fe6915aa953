"""The flags and the output format that several commands have in common."""

import json
import math
from argparse import ArgumentParser, Namespace
from typing import Any

import torch

from hf_dual.data.corpus import Pair, read_pairs
from hf_dual.errors import InputError
from hf_dual.models.pair import DualModel


def add_pair(parser: ArgumentParser, nargs: str | None = None) -> None:
    parser.add_argument("pair", metavar="PAIR", nargs=nargs, help="A folder that a run wrote, or a Hub id.")
    parser.add_argument("--device", help="Such as cpu or cuda:1. By default a CUDA GPU, if there is one.")


def add_decoding(parser: ArgumentParser) -> None:
    parser.add_argument("--num_beams", type=int, metavar="K", help="The beam size. By default the pair's own.")
    rule = parser.add_mutually_exclusive_group()
    rule.add_argument("--alpha", type=float, metavar="A", help="Rank by A·log P(y|x) + (1−A)·log P(x|y).")
    rule.add_argument("--no_dual", action="store_true", help="Plain beam search, not the pair's tuned weights.")


def add_data(parser: ArgumentParser) -> None:
    parser.add_argument("--data", metavar="DATA", required=True, help="Sentence pairs in the pair's two languages.")


def load_pair(name: str, device: str | None) -> DualModel:
    device = device or ("cuda" if torch.cuda.is_available() else "cpu")
    try:
        torch.empty(0, device=device)
    except (RuntimeError, AssertionError) as error:  # torch asserts when it was built without that backend
        raise InputError(f"--device {device} is not available: {str(error).splitlines()[0]}") from error
    return DualModel.from_pretrained(name).to(device)


def read_data(arguments: Namespace, pair: DualModel) -> list[Pair]:
    if not (pairs := read_pairs(arguments.data, *pair.config.languages)):
        raise InputError(f"{arguments.data} holds no sentence pairs.")
    return pairs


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

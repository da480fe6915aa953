"""Translate standard input, one output line for each input line."""

import sys
from argparse import ArgumentParser, Namespace
from io import BufferedIOBase
from typing import cast

from hf_dual.cli import options
from hf_dual.data.request import known_codec
from hf_dual.data.text import line_blocks
from hf_dual.inference.pipeline import hypothesis_record
from hf_dual.inference.rules import choose_weights
from hf_dual.inference.translation import translate


def add_arguments(parser: ArgumentParser) -> None:
    options.add_pair(parser)
    parser.add_argument("--to", required=True, metavar="LANG", help="The language to translate into.")
    options.add_decoding(parser)
    parser.add_argument("--n_best", type=int, metavar="N", help="Print each line's N best, with scores, as JSON.")
    parser.add_argument("--encoding", help="Of the input, unless it has a byte-order mark: UTF-8. Output is UTF-8.")


def run(arguments: Namespace) -> None:
    pair = options.load_pair(arguments.pair, arguments)
    weights = choose_weights(pair, arguments.to, **options.rule(arguments))
    names = "num_beams", "engine", "compute_type", "n_best", "batch_size"
    search = {name: getattr(arguments, name) for name in names}

    def translations(lines: list[str]) -> list[str]:
        ranked = translate(pair, lines, arguments.to, **options.rule(arguments), **search)
        if arguments.n_best is None:
            return [hypotheses[0].text for hypotheses in ranked]
        return [options.json_line([hypothesis_record(hypothesis, weights) for hypothesis in some]) for some in ranked]

    translations([])  # a wrong flag is reported now, not after the first input
    encoding = arguments.encoding and known_codec(arguments.encoding)
    # Each block is what has arrived so far: a file goes in large batches, and a single line is answered at once.
    for lines in line_blocks(cast(BufferedIOBase, sys.stdin.buffer), "Standard input", encoding):
        print(*translations(lines), sep="\n", flush=True)

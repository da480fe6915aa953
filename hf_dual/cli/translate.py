"""Translate standard input, one output line for each input line."""

import sys
from argparse import ArgumentParser, Namespace

from hf_dual.cli import options
from hf_dual.data.batching import chunks
from hf_dual.errors import InputError
from hf_dual.inference.pipeline import hypothesis_record
from hf_dual.inference.translation import translate


def add_arguments(parser: ArgumentParser) -> None:
    options.add_pair(parser)
    parser.add_argument("--to", required=True, metavar="LANG", help="The language to translate into.")
    options.add_decoding(parser)
    parser.add_argument("--n_best", type=int, metavar="N", help="Print each line's N best, with scores, as JSON.")
    parser.add_argument("--batch_size", type=int, help="Most sentences decoded at once.")


def run(arguments: Namespace) -> None:
    pair = options.load_pair(arguments.pair, arguments.device)

    def translations(lines: list[str]) -> list[str]:
        ranked = translate(
            pair,
            lines,
            arguments.to,
            arguments.num_beams,
            alpha=arguments.alpha,
            dual=not arguments.no_dual,
            n_best=arguments.n_best,
            batch_size=arguments.batch_size,
        )
        if arguments.n_best is None:
            return [hypotheses[0].text for hypotheses in ranked]
        return [options.json_line([hypothesis_record(hypothesis) for hypothesis in some]) for some in ranked]

    translations([])  # a wrong flag is reported now, not after the first input
    for lines in chunks(sys.stdin.buffer, 1 if sys.stdin.isatty() else 1024):
        try:
            texts = [line.decode("utf-8-sig") for line in lines]
        except UnicodeDecodeError as error:
            raise InputError(f"Standard input is not UTF-8: {error}") from error
        print(*translations(texts), sep="\n", flush=True)

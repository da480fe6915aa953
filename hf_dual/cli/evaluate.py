"""Score pairs with BLEU and chrF, in both directions."""

import json
from argparse import ArgumentParser, Namespace
from dataclasses import asdict

from hf_dual.cli import options
from hf_dual.data.loading import evaluation_pairs
from hf_dual.errors import InputError


def add_arguments(parser: ArgumentParser) -> None:
    options.add_pair(parser, nargs="+")
    options.add_data(parser, split="test")
    options.add_decoding(parser)
    parser.add_argument("--json", action="store_true", help="Print JSON, not a table.")


def run(arguments: Namespace) -> None:
    from hf_dual.evaluation.systems import evaluate_pair  # here, since it is slow to import
    from hf_dual.evaluation.table import format_table

    pairs = [(name, options.load_pair(name, arguments)) for name in arguments.pair]
    first_name, first = pairs[0]
    for name, pair in pairs:
        if sorted(pair.config.languages) != sorted(first.config.languages):
            raise InputError(f"{name} is {pair.config.directions[0]} but {first_name} is {first.config.directions[0]}.")
    texts = evaluation_pairs(options.open_data(arguments, first.config.languages))
    systems = []
    for name, pair in pairs:
        oriented = texts if pair.config.languages == first.config.languages else [(y, x) for x, y in texts]
        systems += evaluate_pair(
            name,
            pair,
            oriented,
            num_beams=arguments.num_beams,
            engine=options.engine(arguments),
            **options.rule(arguments),
        )
    if arguments.json:
        print(json.dumps({"pairs": len(texts), "systems": [asdict(system) for system in systems]}, indent=2))
    else:
        print(format_table(systems))

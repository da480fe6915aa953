"""Score pairs with BLEU and chrF, in both directions, and test each row against the first."""

import json
from argparse import ArgumentParser, Namespace

from hf_dual.cli import options
from hf_dual.data.loading import evaluation_pairs
from hf_dual.errors import InputError
from hf_dual.evaluation.swapped import warn_of_swapped_sides


def add_arguments(parser: ArgumentParser) -> None:
    options.add_pair(parser, nargs="+")
    options.add_data(parser, split="test")
    options.add_decoding(parser, several_alphas=True)
    parser.add_argument("--json", action="store_true", help="Print JSON, not a table.")


def run(arguments: Namespace) -> None:
    from hf_dual.evaluation.significance import compare  # here, since they are slow to import
    from hf_dual.evaluation.systems import evaluate_pair
    from hf_dual.reporting.table import format_table

    pairs = [(name, options.load_pair(name, arguments)) for name in arguments.pair]
    first_name, first = pairs[0]
    for name, pair in pairs:
        if sorted(pair.config.languages) != sorted(first.config.languages):
            raise InputError(f"{name} is {pair.config.directions[0]} but {first_name} is {first.config.directions[0]}.")
    texts = evaluation_pairs(options.open_data(arguments, first.config.languages))
    rules = [options.rule(arguments) | {"alpha": alpha} for alpha in arguments.alpha or [None]]
    systems = []
    for name, pair in pairs:
        oriented = texts if pair.config.languages == first.config.languages else [(y, x) for x, y in texts]
        warn_of_swapped_sides(pair, oriented, arguments.data)
        systems += evaluate_pair(
            name, pair, oriented, num_beams=arguments.num_beams, engine=options.engine(arguments), rules=rules
        )
    comparison = compare(systems, systems[0])
    if arguments.json:
        print(json.dumps({"pairs": len(texts), **comparison.as_json()}, indent=2))
    else:
        print(format_table(comparison))

"""Choose the weights of dual inference on validation data, and store them in the pair."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from hf_dual.cli import options
from hf_dual.data.loading import evaluation_pairs
from hf_dual.errors import InputError
from hf_dual.evaluation.swapped import swapped_sides
from hf_dual.files import CONFIG_FILE, replacing


def add_arguments(parser: ArgumentParser) -> None:
    options.add_pair(parser)
    options.add_data(parser, split="validation")
    parser.add_argument("--two_term", action="store_true", help="Tune α and β alone, with no LM or length term.")


def run(arguments: Namespace) -> None:
    from hf_dual.evaluation.tuning import tune  # here, since it is slow to import

    folder = Path(arguments.pair).expanduser()
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder. Tuning writes into the pair, so a Hub pair must be downloaded.")
    pair = options.load_pair(arguments.pair, arguments)
    validation = evaluation_pairs(options.open_data(arguments, pair.config.languages))
    if finding := swapped_sides(pair, validation, arguments.data):
        raise InputError(f"{finding} The pair is unchanged.")
    tune(pair, validation, arguments.two_term, options.engine(arguments))
    with replacing(folder) as scratch:
        pair.config.to_json_file(scratch / CONFIG_FILE)
    print(options.json_line(pair.config.inference_weights))

"""`hf-dual tune`."""

import logging
from argparse import Namespace
from pathlib import Path

from hf_dual.check.checker import store_thresholds
from hf_dual.cli import options
from hf_dual.data.loading import evaluation_pairs
from hf_dual.data.text import read_lines
from hf_dual.decoding.lists import read_lists
from hf_dual.errors import InputError
from hf_dual.evaluation.measures import load_measures
from hf_dual.evaluation.rule_check import check_rules
from hf_dual.evaluation.swapped import swapped_sides
from hf_dual.evaluation.tuning import tune, tune_for_lists
from hf_dual.saving.files import replacing
from hf_dual.saving.names import CONFIG_FILE

logger = logging.getLogger(__name__)


def run(arguments: Namespace) -> None:
    folder = Path(arguments.pair).expanduser()
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder. Tuning writes into the pair, so a Hub pair must be downloaded.")
    if bool(arguments.candidates) != bool(arguments.to):
        raise InputError("--candidates and --to go together.")
    settings = arguments.two_term, options.engine(arguments), load_measures(arguments.metrics)[0]
    pair = options.load_pair(arguments.pair, arguments)
    if arguments.candidates:
        lines = enumerate(read_lines(path := Path(arguments.candidates).expanduser(), arguments.encoding), start=1)
        if not (lists := [one for one in read_lists(lines, path, with_references=True) if one.candidates]):
            raise InputError(f"{path} holds no candidates.")
        tune_for_lists(pair, arguments.to, lists, *settings)
    else:
        validation = evaluation_pairs(options.open_data(arguments, pair.config.languages))
        if finding := swapped_sides(pair, validation, arguments.data):
            raise InputError(f"{finding} The pair is unchanged.")
        tune(pair, validation, *settings)
        store_thresholds(pair, validation, options.engine(arguments))
        for finding in check_rules(pair, validation, *settings[1:]):
            logger.info(finding)
    with replacing(folder) as scratch:
        pair.config.to_json_file(scratch / CONFIG_FILE)
    print(options.json_line(pair.config.list_weights if arguments.candidates else pair.config.inference_weights))

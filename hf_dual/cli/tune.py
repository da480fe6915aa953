"""`hf-dual tune`."""

import logging
from pathlib import Path
from typing import Any

from hf_dual.check.checker import store_thresholds
from hf_dual.cli import options
from hf_dual.cli.flags import Tune
from hf_dual.data.loading import evaluation_pairs
from hf_dual.data.text import read_lines
from hf_dual.decoding.lists import read_lists
from hf_dual.engines.choice import open_engines
from hf_dual.errors import InputError
from hf_dual.evaluation.metrics import load_metrics
from hf_dual.evaluation.rule_check import check_rules
from hf_dual.evaluation.swapped import swapped_sides
from hf_dual.evaluation.tuning import tune, tune_for_lists
from hf_dual.runtime.files import CONFIG_FILE, replacing

logger = logging.getLogger(__name__)


def run(flags: Tune) -> None:
    folder = Path(flags.model).expanduser()
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder. Tuning writes into the model, so a Hub model must be downloaded.")
    if not (flags.data or flags.candidates):
        raise InputError("Give --data, or else --candidates with --to.")
    if bool(flags.candidates) != bool(flags.to):
        raise InputError("--candidates and --to go together.")
    metric, cache = load_metrics(flags.metrics)[0], dict[Any, Any]()
    model = open_engines(options.load_dual_model(flags.model, flags), options.engine(flags))
    if flags.candidates:
        lines = enumerate(read_lines(path := Path(flags.candidates).expanduser(), flags.encoding), start=1)
        if not (lists := [entry for entry in read_lists(lines, path, with_references=True) if entry.candidates]):
            raise InputError(f"{path} holds no candidates.")
        tune_for_lists(model, str(flags.to), lists, flags.two_term, metric)
    else:
        validation = evaluation_pairs(options.open_data(flags, model.config.languages))
        if finding := swapped_sides(model, validation, str(flags.data)):
            raise InputError(f"{finding} The dual model is unchanged.")
        tune(model, validation, flags.two_term, metric, cache)
        store_thresholds(model, validation)
        for finding in check_rules(model, validation, metric, cache):
            logger.info(finding)
    with replacing(folder) as scratch:
        model.config.to_json_file(scratch / CONFIG_FILE)
    print(options.json_line(model.config.list_weights if flags.candidates else model.config.inference_weights))

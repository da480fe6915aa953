"""Print each pair's log-probabilities and duality gap as JSON Lines."""

import logging
import math
from argparse import ArgumentParser, Namespace

from hf_dual.cli import options
from hf_dual.data.batching import chunks
from hf_dual.progress import progress_bar

logger = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    options.add_pair(parser)
    options.add_data(parser)


def run(arguments: Namespace) -> None:
    pair = options.load_pair(arguments.pair, arguments.device)
    if not pair.lms:
        logger.warning("This pair has no language models, so log_p_x, log_p_y and gap are left out.")
    too_long = 0
    for texts in chunks(progress_bar("scoring", iterable=options.read_data(arguments, pair), unit="pair"), 2048):
        for sentences, scores in zip(texts, pair.score(texts), strict=True):
            too_long += any(map(math.isnan, scores.values()))
            print(options.json_line(dict(zip(pair.config.languages, sentences, strict=True)) | scores))
    if too_long:
        logger.warning(f"{too_long:,} pairs are too long for a model; the scores that it would give are null.")

"""Print each pair's log-probabilities and duality gap as JSON Lines."""

import logging
import math
from argparse import ArgumentParser, Namespace

from hf_dual.cli import options
from hf_dual.data.mixing import chunks
from hf_dual.errors import InputError
from hf_dual.progress import progress_bar

logger = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    options.add_pair(parser)
    options.add_data(parser, split="train")


def run(arguments: Namespace) -> None:
    pair = options.load_pair(arguments.pair, arguments)
    if not pair.lms:
        logger.warning("This pair has no language models, so log_p_x, log_p_y and gap are left out.")
    corpus = options.open_data(arguments, pair.config.languages)
    if (total := corpus.check()) == 0:
        raise InputError(f"{corpus.name} holds no sentence pairs.")
    too_long = 0
    for texts in chunks(progress_bar("scoring", iterable=corpus, total=total, unit="pair"), 2048):
        for sentences, scores in zip(texts, pair.score(texts), strict=True):
            too_long += any(map(math.isnan, scores.values()))
            print(options.json_line(dict(zip(pair.config.languages, sentences, strict=True)) | scores))
    if too_long:
        logger.warning(f"{too_long:,} pairs are too long for a model; the scores that it would give are null.")

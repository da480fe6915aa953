"""Print a corpus as it is read, before the training filters, as JSON Lines."""

import logging
from argparse import ArgumentParser, Namespace
from collections import Counter

from hf_dual.cli import options
from hf_dual.data.filters import RowFilter, describe_drops
from hf_dual.errors import InputError
from hf_dual.models.config import check_languages

logger = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", help=options.DATA_HELP)
    parser.add_argument("--source_lang", default="en", metavar="LANG", help="By default en.")
    parser.add_argument("--target_lang", default="de", metavar="LANG", help="By default de.")
    parser.add_argument("--monolingual", action="store_true", help="Read text in --source_lang alone.")
    options.add_reader(parser, split="train")


def run(arguments: Namespace) -> None:
    languages: tuple[str, ...] = (arguments.source_lang,)
    if not arguments.monolingual:
        languages += (arguments.target_lang,)
        check_languages(*languages)
    corpus = options.open_data(arguments, languages)
    corpus.check()
    printed, empty, default_filter = 0, 0, RowFilter()
    filtered: Counter[str] = Counter()
    for row in corpus:
        if not all(row):
            empty += 1
            continue
        printed += 1
        if reason := default_filter.reason_to_drop(row):
            filtered[reason] += 1
        print(options.json_line(dict(zip(languages, row, strict=True))))
    noun = "sentences" if arguments.monolingual else "pairs"
    if not printed:
        raise InputError(f"{corpus.name} holds no {noun}: {empty} rows have an empty side. Check the file and columns.")
    logger.info(
        f"{corpus.name}: {printed} {noun}; dropped {empty} with an empty side. "
        f"By default, training would also drop {describe_drops(filtered)}."
    )

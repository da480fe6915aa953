"""`hf-dual score`."""

import logging
import math
import tempfile
from argparse import Namespace
from array import array
from collections.abc import Iterable, Iterator
from typing import cast

import numpy as np

from hf_dual.check.adequacy import score_pairs
from hf_dual.cli import options
from hf_dual.data.mixing import chunks
from hf_dual.data.request import Pair
from hf_dual.decoding.copies import untranslated
from hf_dual.errors import InputError
from hf_dual.evaluation.swapped import refuse_swapped_sides
from hf_dual.runtime.progress import progress_bar

logger = logging.getLogger(__name__)


def run(arguments: Namespace) -> None:
    best = None if arguments.keep_best is None else _parse_amount(arguments.keep_best)
    if (limit := arguments.max_cross_entropy) is not None and not limit >= 0:
        raise InputError(f"--max_cross_entropy must be 0 or more; it is {limit}.")
    pair = options.load_pair(arguments.pair, arguments)
    if arguments.no_lm:
        pair = pair.with_language_models([])
    elif not pair.lms:
        logger.warning("This pair has no language models, so log_p_x, log_p_y and gap are left out.")
    corpus = options.open_data(arguments, pair.config.languages, keeps_columns=True)
    if (total := corpus.check()) == 0:
        raise InputError(f"{corpus.name} holds no sentence pairs.")
    read = too_long = printed = copies = 0
    characters = options.CharacterCount(*pair.directions)
    is_cleaning, engine = best is not None or limit is not None, options.engine(arguments)

    def scored() -> Iterator[tuple[float, str]]:
        nonlocal read, too_long, copies
        for texts in chunks(progress_bar("scoring", iterable=corpus, total=total, unit="pair"), 2048):
            if not read:
                refuse_swapped_sides(pair, cast(list[Pair], texts), corpus.name)
            characters.add(*zip(*texts, strict=True))
            copied = untranslated(pair.xy, pair.yx, cast(list[Pair], texts), engine)
            for row, scores, is_copy in zip(texts, score_pairs(pair, texts, engine), copied, strict=True):
                read, copies = read + 1, copies + is_copy
                too_long += any(math.isnan(value) for name, value in scores.items() if name.startswith("log_p"))
                fields = options.record(pair.config.languages, row, scores | {"is_copy": is_copy})
                if not is_copy:
                    del fields["is_copy"]
                yield math.nan if is_copy else scores["dual_cross_entropy"], options.json_line(fields)

    for entropy, line in scored() if best is None else _lowest(scored(), *best):
        if limit is None or entropy <= limit:
            printed += 1
            print(line)
    characters.warn()
    if too_long:
        logger.warning(f"{too_long:,} pairs are too long for a model; the scores that it would give are null.")
    if is_cleaning:
        logger.info(f"Kept {printed:,} of {read:,} pairs." + f" {copies:,} were untranslated copies." * bool(copies))


def _parse_amount(text: str) -> tuple[float, bool]:
    """The number, and whether it is a percentage."""
    try:
        amount = float(text[:-1]) if text.endswith("%") else int(text)
    except ValueError:
        amount = 0
    if not 0 < amount <= (100 if text.endswith("%") else math.inf):
        raise InputError(f"--keep_best takes a number of pairs, such as 5000, or a share, such as 80%; not {text!r}.")
    return amount, text.endswith("%")


def _lowest(lines: Iterable[tuple[float, str]], amount: float, is_percentage: bool) -> Iterator[tuple[float, str]]:
    """In their order, and none without a score. The lines wait on disk; only the scores are in memory."""
    entropies = array("d")
    with tempfile.TemporaryFile("w+", encoding="utf-8", newline="\n") as waiting:
        for entropy, line in lines:
            entropies.append(entropy)
            print(line, file=waiting)
        count = round(amount / 100 * len(entropies)) if is_percentage else int(amount)
        kept = np.zeros(len(entropies), dtype=bool)
        kept[np.argsort(entropies, kind="stable")[:count]] = True  # NaN sorts last
        waiting.seek(0)
        for entropy, line, keep in zip(entropies, waiting, kept, strict=True):
            if keep and not math.isnan(entropy):
                yield entropy, line.removesuffix("\n")

"""`hf-dual score`."""

import logging
import math
import tempfile
from array import array
from collections.abc import Iterable, Iterator
from typing import Any, cast

import numpy as np

from hf_dual.cli import options
from hf_dual.cli.flags import Score
from hf_dual.data.mixing import chunks
from hf_dual.data.request import SentencePair
from hf_dual.decoding.copies import untranslated
from hf_dual.engines.choice import open_engines
from hf_dual.errors import InputError
from hf_dual.evaluation.swapped import refuse_swapped_sides
from hf_dual.losses import dual_cross_entropy
from hf_dual.models.base import BaseDualModel
from hf_dual.runtime.progress import progress_bar

logger = logging.getLogger(__name__)


def run(flags: Score) -> None:
    best = None if flags.keep_best is None else _parse_amount(flags.keep_best)
    loaded, limit = options.load_dual_model(flags.model, flags), flags.max_cross_entropy
    if not (loaded.lms or flags.no_lm):
        logger.warning("This model has no language models, so log_p_x, log_p_y and gap are left out.")
    model = open_engines(loaded.with_language_models([]) if flags.no_lm else loaded, options.engine(flags))
    corpus = options.open_data(flags, model.config.languages, keeps_columns=True)
    if (total := corpus.check()) == 0:
        raise InputError(f"{corpus.name} holds no sentence pairs.")
    read = too_long = printed = copies = 0
    characters = options.CharacterCount(*model.directions)

    def scored() -> Iterator[tuple[float, str]]:
        nonlocal read, too_long, copies
        for texts in chunks(progress_bar("scoring", iterable=corpus, total=total, unit="pair"), 2048):
            if not read:
                refuse_swapped_sides(model, cast(list[SentencePair], texts), corpus.name)
            characters.add(*zip(*texts, strict=True))
            copied = untranslated(model.xy, model.yx, cast(list[SentencePair], texts))
            for row, scores, is_copy in zip(texts, _scores(model, texts), copied, strict=True):
                read, copies = read + 1, copies + is_copy
                too_long += any(math.isnan(value) for name, value in scores.items() if name.startswith("log_p"))
                fields = options.record(model.config.languages, row, scores | {"is_copy": is_copy})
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
    if best is not None or limit is not None:
        logger.info(f"Kept {printed:,} of {read:,} pairs." + f" {copies:,} were untranslated copies." * bool(copies))


def _scores(model: BaseDualModel, pairs: list[Any]) -> list[dict[str, float]]:
    """With the `dual_cross_entropy`, which is NaN for a sentence pair with an empty side."""
    rows, targets = model.score(pairs), (own.encode_targets(ys) for own, _, ys in model.by_direction(pairs))
    for row, sentences, y, x in zip(rows, pairs, *targets, strict=True):
        entropy = dual_cross_entropy(row["log_p_y_given_x"], len(y), row["log_p_x_given_y"], len(x))
        row["dual_cross_entropy"] = entropy if all(sentences) else math.nan
    return rows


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

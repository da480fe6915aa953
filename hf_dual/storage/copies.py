"""What a pushed or exported copy of a dual model holds, and how well it translates beside the original."""

import json
import re
from contextlib import suppress
from pathlib import Path
from statistics import fmean
from typing import Any

from huggingface_hub import ModelCard

from hf_dual.models.config import DualConfig
from hf_dual.storage.card import SIGNATURE

_SECTION = re.compile(r"\n*## This copy\n.*?(?=\n## |\Z)", re.DOTALL)
_LONG_NUMBER = re.compile(r"\d{4}")


def rows_of(results: bytes | None) -> list[dict[str, Any]]:
    """Those of the saved model in a results.json: from plain beam search to its default decoding."""
    with suppress(ValueError, LookupError, TypeError):
        rows = json.loads(results or b"")["systems"]
        first = max(number for number, row in enumerate(rows) if not any(row["weights"].values()))
        return list(rows[first:])
    return []


def copy_row(rows: list[dict[str, Any]], has_table: bool) -> dict[str, Any]:
    return [row for row in rows if has_table or not row.get("has_phrase_table")][-1]


def comparison(rows: list[dict[str, Any]], is_plain: bool = False) -> str:
    """A sentence about a copy without the phrase table, or one that `is_plain` and has only plain beam search."""
    if not rows:
        return "The dual model has no stored scores, so compare the two with hf-dual evaluate."
    own = rows[0] if is_plain else copy_row(rows, has_table=False)
    return f"This copy has {_bleu(own):.2f} BLEU and the whole model {_bleu(rows[-1]):.2f}, as a mean of both ways."


def card_of_copy(card: str, rows: list[dict[str, Any]], has_table: bool) -> str:
    """With the scores of this very copy, if the phrase table makes a difference to them."""
    if SIGNATURE not in card or not (rows and rows[-1].get("has_phrase_table")):
        return card
    parsed, scores = (
        ModelCard(_SECTION.sub("\n", card), ignore_metadata_errors=True),
        copy_row(rows, has_table)["scores"],
    )
    for result in parsed.data.get("eval_results") or ():
        with suppress(KeyError):  # somebody has added a result of their own
            result.metric_value = round(scores[result.dataset_config][result.metric_type], 2)
    note = f"It lacks the original's table of phrases, which quotes the training text. {comparison(rows)}"
    if has_table:
        note = (
            "It has the phrase table in `_phrases/`, **which quotes the training text**, so do not make this "
            f"repository public. With the table it has {_bleu(rows[-1]):.2f} BLEU, as the mean of both directions."
        )
    return f"{str(parsed).rstrip()}\n\n## This copy\n\n{note}\n"


def readable(config: DualConfig, has_table: bool, folder: Path | None = None) -> str:
    """What anyone can learn about the training text from a public copy. `folder` holds the model, if it exists yet."""
    parts = ["its common words, in the vocabulary", "names, numbers and sentences that it repeats, which models recite"]
    parts += ["all of its words and names, in any lexicon"] * config.has_lexicon
    parts += ["its sentences, from any phrase table"] * has_table
    if count := _numbers_in_vocabulary(folder / config.directions[0]) if folder and config.preset else 0:
        parts.append(f"{count:,} numbers of four digits or more, in the vocabulary")
    return f"This push is public. Of the training text, anyone will be able to read: {'; '.join(parts)}."


def _numbers_in_vocabulary(direction: Path) -> int:
    """New vocabularies have none."""
    with suppress(OSError, ValueError, LookupError):
        tokens = json.loads((direction / "tokenizer.json").read_bytes())["model"]["vocab"]
        return sum(bool(_LONG_NUMBER.search(str(token))) for token in tokens)
    return 0


def _bleu(row: dict[str, Any]) -> float:
    return fmean(scores["bleu"] for scores in row["scores"].values())

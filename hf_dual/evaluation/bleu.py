"""sacrebleu's BLEU for any script, and its formula for many corpora at once."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hf_dual.data.filters import count_words
from hf_dual.data.languages import script_of

# Scripts whose spaces do not part words. sacrebleu's own choices for Japanese and Korean need MeCab, no dependency.
_BLEU_TOKENIZERS = {
    **dict.fromkeys(("Hans", "Hant", "Hani"), "zh"),
    **dict.fromkeys(("Jpan", "Hira", "Kana", "Hrkt", "Thai", "Laoo", "Khmr", "Mymr", "Tibt", "Yiii"), "char"),
    **dict.fromkeys(("Lana", "Tale", "Talu", "Tavt", "Java", "Bali", "Kore", "Hang"), "char"),
}


def bleu_tokenizer(lang: str, references: Sequence[str]) -> str:
    """A code such as `tgt` says nothing about the script, so references with few spaces count characters too."""
    is_unsplit = sum(map(count_words, references)) > 2 * len(" ".join(references).split())
    return _BLEU_TOKENIZERS.get(script_of(lang) or "", "char" if is_unsplit else "13a")


def bleu_from_statistics(sums: Any) -> np.ndarray:
    """sacrebleu's corpus BLEU, with its `exp` smoothing, for many sums of its statistics along the last axis."""
    length, reference_length, matches, totals = sums[..., 0], sums[..., 1], sums[..., 2:6], sums[..., 6:]
    precisions = np.where(matches > 0, matches, 0.5 ** np.cumsum(matches == 0, axis=-1)) / np.maximum(totals, 1)
    brevity = np.minimum(0, 1 - reference_length / np.maximum(length, 1))
    return 100 * np.exp(brevity + np.log(precisions).mean(axis=-1)) * (matches[..., 0] > 0) * (totals[..., 3] > 0)

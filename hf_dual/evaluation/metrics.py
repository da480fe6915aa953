"""BLEU and chrF from sacrebleu, with their signatures."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import datasets
import evaluate
import numpy as np
from sacrebleu.metrics import BLEU, CHRF

from hf_dual.data.filters import count_words
from hf_dual.data.languages import script_of
from hf_dual.data.words import composed
from hf_dual.errors import InputError

# Scripts whose spaces do not part words. sacrebleu's own choices for Japanese and Korean need MeCab, no dependency.
_BLEU_TOKENIZERS = {
    **dict.fromkeys(("Hans", "Hant", "Hani"), "zh"),
    **dict.fromkeys(("Jpan", "Hira", "Kana", "Hrkt", "Thai", "Laoo", "Khmr", "Mymr", "Tibt", "Yiii"), "char"),
    **dict.fromkeys(("Lana", "Tale", "Talu", "Tavt", "Java", "Bali", "Kore", "Hang"), "char"),
}


@dataclass(frozen=True)
class Scores:
    bleu: float
    chrf: float
    bleu_signature: str
    chrf_signature: str


def bleu_metric(lang: str, references: Sequence[str]) -> BLEU:
    """Cased BLEU for text in `lang`; score with `corpus_score(hypotheses, None)`."""
    return BLEU(tokenize=_tokenizer(scoring_language(lang, references)), references=[list(references)])


def bleu_statistics(hypotheses: Sequence[str], reference: str, lang: str) -> list[list[int]]:
    """sacrebleu's sufficient statistics of each hypothesis: both lengths, then matches and totals for n = 1 to 4."""
    scores = (_sentence_metric(_tokenizer(lang)).sentence_score(text, [reference]) for text in hypotheses)
    return [[score.sys_len, score.ref_len, *score.counts, *score.totals] for score in scores]


def bleu_from_statistics(sums: Any) -> np.ndarray:
    """sacrebleu's corpus BLEU, with its `exp` smoothing, for many sums of `bleu_statistics` along the last axis."""
    length, reference_length, matches, totals = sums[..., 0], sums[..., 1], sums[..., 2:6], sums[..., 6:]
    precisions = np.where(matches > 0, matches, 0.5 ** np.cumsum(matches == 0, axis=-1)) / np.maximum(totals, 1)
    brevity = np.minimum(0, 1 - reference_length / np.maximum(length, 1))
    return 100 * np.exp(brevity + np.log(precisions).mean(axis=-1)) * (matches[..., 0] > 0) * (totals[..., 3] > 0)


def scoring_language(lang: str, references: Sequence[str]) -> str:
    """A code such as `tgt` says nothing about the script, so references with few spaces get one that does."""
    is_unsplit = _tokenizer(lang) == "13a" and sum(map(count_words, references)) > 2 * len(" ".join(references).split())
    return "und-Thai" if is_unsplit else lang


@cache
def _tokenizer(lang: str) -> str:
    return _BLEU_TOKENIZERS.get(script_of(lang) or "", "13a")


@cache
def _sentence_metric(tokenizer: str) -> BLEU:
    return BLEU(tokenize=tokenizer, effective_order=True)


class TranslationQuality(evaluate.Metric):
    """A local metric, because `evaluate.load("sacrebleu")` downloads its code."""

    def _info(self) -> evaluate.MetricInfo:
        text = datasets.Value("string")
        features = datasets.Features({"predictions": text, "references": text})
        return evaluate.MetricInfo(description="BLEU and chrF from sacrebleu", citation="", features=features)

    def _compute(self, predictions: Sequence[str], references: Sequence[str], lang: str) -> dict[str, Any]:
        result: dict[str, Any] = {}
        for name, metric in (("bleu", bleu_metric(lang, references)), ("chrf", CHRF(references=[list(references)]))):
            result[name] = metric.corpus_score(list(predictions), None).score
            result[f"{name}_signature"] = str(metric.get_signature())
        return result


def score_translations(hypotheses: Sequence[str], references: Sequence[str], lang: str) -> Scores:
    # sacrebleu itself would silently score as many sentences as the shorter list has.
    if len(hypotheses) != len(references) or not references:
        raise InputError(f"Cannot score {len(hypotheses)} translations against {len(references)} references.")
    metric = TranslationQuality(keep_in_memory=True)
    return Scores(**metric.compute(predictions=composed(hypotheses), references=composed(references), lang=lang))

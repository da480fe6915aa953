"""BLEU and chrF from sacrebleu, with their signatures."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import datasets
import evaluate
from sacrebleu.metrics import BLEU, CHRF

from hf_dual.errors import InputError

# Scripts without spaces between words. sacrebleu's own choice for Japanese needs MeCab, which is no dependency.
_BLEU_TOKENIZERS = {"zh": "zh", "ja": "char", "th": "char", "km": "char", "lo": "char", "my": "char"}


@dataclass(frozen=True)
class Scores:
    bleu: float
    chrf: float
    bleu_signature: str
    chrf_signature: str


def bleu_metric(lang: str, references: Sequence[str]) -> BLEU:
    """Cased BLEU for text in `lang`; score with `corpus_score(hypotheses, None)`."""
    tokenizer = _BLEU_TOKENIZERS.get(lang.lower().replace("_", "-").partition("-")[0], "13a")
    return BLEU(tokenize=tokenizer, references=[list(references)])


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
    return Scores(**metric.compute(predictions=list(hypotheses), references=list(references), lang=lang))

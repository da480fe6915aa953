"""Choosing α and β, the weights of dual inference, on validation data."""

import logging
from collections.abc import Sequence

from hf_dual.evaluation.metrics import bleu_metric
from hf_dual.evaluation.systems import best_texts, by_direction, search_shared
from hf_dual.inference.translation import Candidates
from hf_dual.models.pair import DualModel

logger = logging.getLogger(__name__)

# In order of preference among equals. None is plain beam search, which is kept only if it beats every weight.
_WEIGHTS = [*(tenths / 10 for tenths in range(10, -1, -1)), None]


def best_alpha(candidates: Sequence[Candidates], references: Sequence[str], lang: str) -> float | None:
    """The weight with the best BLEU on candidates that are scored already."""
    metric = bleu_metric(lang, references)
    bleu = {alpha: metric.corpus_score(best_texts(candidates, alpha), None).score for alpha in _WEIGHTS}
    best = max(_WEIGHTS, key=bleu.__getitem__)
    outcome = "every weight is worse, so it stays" if best is None else f"{bleu[best]:.2f} with the weight {best}"
    logger.info(f"Validation BLEU into {lang}: {bleu[None]:.2f} with plain beam search; {outcome}.")
    return best


def tune(pair: DualModel, validation: Sequence[tuple[str, str]]) -> None:
    """Put each direction's best weight into the pair's config."""
    weights = {}
    for lang, sources, references in by_direction(pair, validation):
        alpha = best_alpha(search_shared(pair, sources, lang, None, True, "tuning"), references, lang)
        if alpha is not None:
            weights[pair.config.direction(lang)] = {"alpha": alpha}
    pair.config.inference_weights = weights

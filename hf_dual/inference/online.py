"""Dual inference during the search, not after it."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from transformers import LogitsProcessor

from hf_dual.errors import InputError
from hf_dual.inference.engines import EngineChoice
from hf_dual.inference.reranker import CandidateScorer
from hf_dual.inference.rules import Hypothesis, Weights, choose_weights, dual_score
from hf_dual.models.pair import DualModel
from hf_dual.models.scorers import Example

_TOO_LONG = -1e6  # in place of −∞, whose differences would be NaN


class DualLogitsProcessor(LogitsProcessor):
    """The online noisy channel (Yee et al. 2019), for `generate` on the pair's model into `tgt_lang`.

    Of each beam's next tokens the `top_k` most probable stay, each with the change that it makes to the score of
    `DualReranker`, so a finished beam's sum is the reranker's score of it. The reverse model and the language model
    read the prefix as text, so the vocabularies may differ. With α = 1 and no other weight, nothing is changed.

    Args:
        model: The pair.
        sources: The batch's sentences, in order, without any prefix.
        tgt_lang: The language that `generate` writes.
        alpha: As for `DualReranker`.
        lm_weight: As for `DualReranker`.
        length_bonus: As for `DualReranker`.
        top_k: How many next tokens of each beam are rescored.
        engine: What runs the reverse model: "auto", "transformers" or "ctranslate2".

    Example:
        >>> inputs = pair.xy.tokenizer(["The dog sleeps."], return_tensors="pt")
        >>> processor = DualLogitsProcessor(pair, ["The dog sleeps."], tgt_lang="de")
        >>> pair.forward_model.generate(**inputs, num_beams=5, length_penalty=0.0, logits_processor=[processor])
    """

    def __init__(
        self,
        model: DualModel,
        sources: Sequence[str],
        tgt_lang: str,
        alpha: float | None = None,
        *,
        lm_weight: float | None = None,
        length_bonus: float | None = None,
        top_k: int = 4,
        engine: str = "auto",
    ) -> None:
        if isinstance(sources, str) or not sources:
            raise InputError("Give the batch's source sentences as a list.")
        if top_k < 1:
            raise InputError(f"top_k must be at least 1; it is {top_k}.")
        weights = choose_weights(model, tgt_lang, alpha, lm_weight, length_bonus, untuned=Weights(0.5))
        assert weights is not None
        self._weights, self._sources, self._top_k = weights, list(sources), top_k
        self._scorer = CandidateScorer(model, tgt_lang, EngineChoice(engine))
        self._start = self._scorer.forward.output_start(max(map(len, self._scorer.forward.encode_sources(sources))))
        self._so_far: dict[tuple[str, tuple[int, ...]], float] = {}  # by source and prefix: all but the forward term

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        direction = self._scorer.forward
        if self._weights == Weights(1.0) or input_ids.shape[1] < self._start:
            return scores
        beams, surplus = divmod(len(input_ids), len(self._sources))
        if surplus:
            raise InputError(
                f"The processor has {len(self._sources)} sources, but `generate` has {len(input_ids)} rows."
            )
        log_probs, tokens = scores.log_softmax(dim=-1).topk(min(self._top_k, scores.shape[1]))
        prefixes = [
            (self._sources[row // beams], tuple(ids)) for row, ids in enumerate(input_ids[:, self._start :].tolist())
        ]
        rows = [
            [(x, (*ids, token)) for token in some] for (x, ids), some in zip(prefixes, tokens.tolist(), strict=True)
        ]
        eos = direction.eos
        before = self._so_far
        self._so_far = self._score(list(dict.fromkeys(one for row in rows for one in row if eos not in one[1][:-1])))
        changes = [
            [self._so_far.get(longer, 0.0) - before.get(prefix, 0.0) for longer in row]
            for prefix, row in zip(prefixes, rows, strict=True)
        ]
        rescored = (self._weights.alpha * log_probs + scores.new_tensor(changes)).where(log_probs.isfinite(), -math.inf)
        return torch.full_like(scores, -math.inf).scatter(1, tokens, rescored)

    def _score(self, prefixes: list[tuple[str, tuple[int, ...]]]) -> dict[tuple[str, tuple[int, ...]], float]:
        scorer, weights = self._scorer, self._weights
        texts = scorer.forward.decode([list(ids) for _, ids in prefixes])
        reverse = lm = [0.0] * len(texts)
        if weights.alpha < 1:
            reverse = scorer.score(scorer.reverse, [(text, x) for text, (x, _) in zip(texts, prefixes, strict=True)])
        if weights.lm_weight and scorer.lm:
            ended = [ids[-1] == scorer.forward.eos for _, ids in prefixes]
            encoded = zip(scorer.lm.encode(texts), ended, strict=True)
            lm = scorer.lm.score_examples([Example([], ids if end else ids[:-1] or ids) for (_, ids), end in encoded])
        totals = (
            dual_score(Hypothesis(text, None, log_p_x_given_y, log_p_y=log_p_y), weights)
            for text, log_p_x_given_y, log_p_y in zip(texts, reverse, lm, strict=True)
        )
        return {
            prefix: _TOO_LONG if math.isnan(total) else total for prefix, total in zip(prefixes, totals, strict=True)
        }

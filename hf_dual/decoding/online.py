"""Dual inference during the search, not after it."""

import math
from collections import Counter
from collections.abc import Sequence

import torch
from torch import Tensor
from transformers import LogitsProcessor

from hf_dual.decoding.candidates import FORWARD, LENGTH, LM, REVERSE, Candidate
from hf_dual.decoding.decoder import Decoder
from hf_dual.decoding.ranker import GivenWeights
from hf_dual.engines.choice import open_engines
from hf_dual.errors import InputError
from hf_dual.models.base import BaseDualModel, Example

_TOO_LONG = -1e6  # in place of −∞, whose differences would be NaN
_LIKELY_END = -3.0  # the log-probability of EOS from which a beam is judged as a whole sentence
_HEAD_START = 4.0  # nats that a source's first such beam gains; one that is worse by more gains nothing
_LEAST_ALPHA, _MOST_JUDGED = 0.1, 3  # for each beam


class DualLogitsProcessor(LogitsProcessor):
    """Dual inference inside `generate`, on the model's model into `tgt_lang`. With α = 1 alone, nothing is changed.

    A reverse model that has learnt from whole sentences misjudges prefixes. So by default a beam is judged only where
    it is likely to end: its EOS is raised by how much better it is than the others under the reranker's further terms.
    That needs a beam search.

    With `top_k`, this is the online noisy channel (Yee et al. 2019), which is far slower and wants a reverse model that
    has been trained on prefixes. Of each beam's next tokens the `top_k` most probable stay, each with the change that
    it makes to the score of `DualReranker`, so a finished beam's sum is the reranker's score of it.

    Args:
        model: The dual model.
        sources: The batch's sentences, in order, without any prefix.
        tgt_lang: The language that `generate` writes.
        alpha: As for `DualReranker`.
        lm_weight: As for `DualReranker`.
        length_bonus: As for `DualReranker`.
        top_k: If given, so many next tokens of each beam are rescored in every step.
        engine: What runs the reverse model: "auto", "transformers" or "ctranslate2".

    Example:
        >>> inputs = model.xy.tokenizer(["The dog sleeps."], return_tensors="pt")
        >>> processor = DualLogitsProcessor(model, ["The dog sleeps."], tgt_lang="de")
        >>> model.forward_model.generate(**inputs, num_beams=5, length_penalty=0.0, logits_processor=[processor])
    """

    def __init__(
        self,
        model: BaseDualModel,
        sources: Sequence[str],
        tgt_lang: str,
        alpha: float | None = None,
        *,
        lm_weight: float | None = None,
        length_bonus: float | None = None,
        top_k: int | None = None,
        engine: str = "auto",
    ) -> None:
        if isinstance(sources, str) or not sources:
            raise InputError("Give the batch's source sentences as a list.")
        if top_k is not None and top_k < 1:
            raise InputError(f"top_k must be at least 1; it is {top_k}.")
        ranker = GivenWeights(alpha, lm_weight, length_bonus).for_beams(model, tgt_lang, False, untuned={"alpha": 0.5})
        self._decoder = Decoder(open_engines(model, engine=engine), tgt_lang, ranker)
        self._alpha, self._sources, self._top_k = ranker.weights.get(FORWARD, 1.0), list(sources), top_k
        self._start = self._decoder.forward.output_start(max(map(len, self._decoder.forward.encode_sources(sources))))
        self._so_far: dict[tuple[str, tuple[int, ...]], float] = {}  # by source and prefix: all but the forward term
        self._first: dict[str, float] = {}  # by source: that of its first ending
        self._judged = Counter[int]()

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        if not any(map(self._decoder.ranker.weights.get, (REVERSE, LM, LENGTH))) or input_ids.shape[1] < self._start:
            return scores
        beams, surplus = divmod(len(input_ids), len(self._sources))
        if surplus:
            raise InputError(
                f"The processor has {len(self._sources)} sources, but `generate` has {len(input_ids)} rows."
            )
        if self._top_k is None:
            return self._at_endings(input_ids[:, self._start :], scores, beams) if beams > 1 else scores
        return self._at_every_token(input_ids, scores, beams, self._top_k)

    def _at_endings(self, done: Tensor, scores: Tensor, beams: int) -> Tensor:
        """No EOS is lowered, or that beam would never be finished, and the search would not stop."""
        eos, scores = self._decoder.forward.eos, scores.clone()
        if not done.shape[1]:  # a new search
            self._first, self._judged = {}, Counter()
            return scores
        likely = (scores[:, eos] - scores.logsumexp(dim=1) >= _LIKELY_END) & (done != eos).all(dim=1)
        rows = [row for row in likely.nonzero()[:, 0].tolist() if self._judged[row // beams] < _MOST_JUDGED * beams]
        self._judged.update(row // beams for row in rows)
        endings = [(self._sources[row // beams], (*done[row].tolist(), eos)) for row in rows]
        totals = self._score(list(dict.fromkeys(endings))) if rows else {}
        for row, ending in zip(rows, endings, strict=True):
            gain = totals[ending] - self._first.setdefault(ending[0], totals[ending])
            scores[row, eos] += max(0.0, gain / max(self._alpha, _LEAST_ALPHA) + _HEAD_START)
        return scores

    def _at_every_token(self, input_ids: Tensor, scores: Tensor, beams: int, top_k: int) -> Tensor:
        log_probs, tokens = scores.log_softmax(dim=-1).topk(min(top_k, scores.shape[1]))
        prefixes = [
            (self._sources[row // beams], tuple(ids)) for row, ids in enumerate(input_ids[:, self._start :].tolist())
        ]
        rows = [
            [(x, (*ids, token)) for token in some] for (x, ids), some in zip(prefixes, tokens.tolist(), strict=True)
        ]
        eos = self._decoder.forward.eos
        before = self._so_far
        self._so_far = self._score(
            list(dict.fromkeys(ending for row in rows for ending in row if eos not in ending[1][:-1]))
        )
        changes = [
            [self._so_far.get(longer, 0.0) - before.get(prefix, 0.0) for longer in row]
            for prefix, row in zip(prefixes, rows, strict=True)
        ]
        rescored = (self._alpha * log_probs + scores.new_tensor(changes)).where(log_probs.isfinite(), -math.inf)
        return torch.full_like(scores, -math.inf).scatter(1, tokens, rescored)

    def _score(self, prefixes: list[tuple[str, tuple[int, ...]]]) -> dict[tuple[str, tuple[int, ...]], float]:
        decoder, ranker = self._decoder, self._decoder.ranker
        texts = decoder.forward.decode([list(ids) for _, ids in prefixes])
        reverse = lm = [0.0] * len(texts)
        if ranker.weights.get(REVERSE):
            reverse = decoder.log_probs(REVERSE, [(x, text) for text, (x, _) in zip(texts, prefixes, strict=True)])
        if ranker.weights.get(LM) and decoder.lm:
            ended = [ids[-1] == decoder.forward.eos for _, ids in prefixes]
            encoded = zip(decoder.lm.encode(texts), ended, strict=True)
            lm = decoder.lm.score_examples([Example([], ids if end else ids[:-1] or ids) for (_, ids), end in encoded])
        totals = (
            ranker.score(Candidate(text, {REVERSE: log_p_x_given_y, LM: log_p_y}))
            for text, log_p_x_given_y, log_p_y in zip(texts, reverse, lm, strict=True)
        )
        return {
            prefix: _TOO_LONG if math.isnan(total) else total for prefix, total in zip(prefixes, totals, strict=True)
        }

"""The engine that runs a model in torch. It alone decides when a search or a score takes the fast code."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import nn

from hf_dual.data.batching import token_batches
from hf_dual.data.mixing import chunks
from hf_dual.models.base import MOST_LOGITS, BeamHypothesis, Example, Tally
from hf_dual.models.batches import IGNORED
from hf_dual.models.fast import prefix_tree, threads
from hf_dual.models.fast.beams import search_marian
from hf_dual.models.fast.search import has_own_sampling, has_own_search, sample_marian
from hf_dual.models.sampling import Draw
from hf_dual.runtime.hardware import computes_in_bf16, without_cudnn_attention

# The tokens of one batch, on a CPU and elsewhere. In a search they are the source's tokens times the beams.
_SCORING_TOKENS, _SAMPLING_TOKENS, _SEARCH_TOKENS = (1024, 16_384), (4096, 131_072), (4096, 65_536)
_OWN_SEARCH_TOKENS = 16_384, 262_144  # sentences leave such a batch as they end, which makes a larger one worth while
_LEAST_FOR_BF16 = 2 * 10**7  # parameters


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """No dropout and no gradients inside; afterwards the module is in the mode it had."""
    modes = [(part, part.training) for part in module.modules()]
    module.eval()
    try:
        with torch.no_grad(), without_cudnn_attention():
            yield
    finally:
        for part, training in modes:
            part.training = training


@dataclass
class TorchEngine:
    scorer: Any  # a `Direction` or a `LanguageModel`
    batch_size: int | None = None

    def score(self, examples: Sequence[Example]) -> list[float]:
        scorer = self.scorer
        if scorer.fast_paths and not any(source for source, _ in examples) and prefix_tree.is_known(scorer.model):
            trees = list(prefix_tree.grow_trees([tuple(target) for _, target in examples], scorer.start))
            batches = self._scoring_batches([len(tree.tokens) for tree in trees])
            by_tree = self._map_batches(partial(prefix_tree.score_trees, scorer.model), trees, batches)
            scores = {ids: score for own in by_tree for ids, score in own.items()}
            return [scores[tuple(target)] for _, target in examples]
        return self._scored(examples, lambda batch: scorer(**batch).log_p.tolist())

    def score_tokens(self, examples: Sequence[Example]) -> list[list[float]]:
        def by_token(batch: dict[str, Any]) -> list[list[float]]:
            rows = self.scorer(**batch, output_token_log_p=True).token_log_p.cpu()
            return [row[is_real].tolist() for row, is_real in zip(rows, batch["labels"].cpu() != IGNORED, strict=True)]

        return self._scored(examples, by_token)

    def search(
        self, sources: Sequence[list[int]], num_beams: int, no_repeat: int = 0, on_batch: Tally = int
    ) -> list[list[BeamHypothesis]]:
        direction = self.scorer

        def search_batch(some: list[list[int]]) -> list[list[BeamHypothesis]]:
            beams = search_marian(direction, some, num_beams) if is_own else [[]]
            if not all(beams):  # which also happens if the model gives NaN
                found = direction.generate_ids(some, num_beams=num_beams, num_return_sequences=num_beams)
                beams = list(chunks(map(BeamHypothesis, found), num_beams))
            on_batch(len(some))
            return beams

        with direction.generating(no_repeat_ngram_size=no_repeat) if no_repeat else nullcontext():
            is_own = direction.fast_paths and has_own_search(direction, num_beams)
            tokens = self._for_device(_OWN_SEARCH_TOKENS if is_own else _SEARCH_TOKENS)
            batches = direction.search_batches(sources, num_beams, tokens, self.batch_size)
            return self._map_batches(search_batch, sources, batches)

    def sample(
        self, sources: Sequence[list[int]], seeds: Sequence[Sequence[int]], temperature: float
    ) -> list[list[int]]:
        """One translation of each source, through EOS. At temperature 0 it is the greedy one."""
        direction = self.scorer

        def sample_batch(indices: list[int]) -> list[list[int]]:
            some = [sources[index] for index in indices]
            draw = Draw(
                [seeds[index] for index in indices], direction.length_limit(some[-1]), temperature, direction.device
            )
            if direction.fast_paths and has_own_sampling(direction):
                return sample_marian(direction, some, draw)
            return direction.generate_ids(some, draw, num_beams=1, forced_eos_token_id=None)

        batches = direction.search_batches(sources, 1, self._for_device(_SAMPLING_TOKENS), self.batch_size)
        return self._map_batches(sample_batch, range(len(sources)), batches)

    def _scored(self, examples: Sequence[Example], score: Callable[[dict[str, Any]], list[Any]]) -> list[Any]:
        def score_batch(some: list[Example]) -> list[Any]:
            return score({name: tensor.to(self.scorer.device) for name, tensor in self.scorer.collate(some).items()})

        return self._map_batches(score_batch, examples, self._scoring_batches([max(map(len, ids)) for ids in examples]))

    def _scoring_batches(self, lengths: list[int]) -> list[list[int]]:
        """On a CPU small enough to stay in its cache, and anywhere small enough for their logits to fit."""
        tokens = min(self._for_device(_SCORING_TOKENS), MOST_LOGITS // self.scorer.vocab_size)
        return token_batches(lengths, tokens, self.batch_size)

    def _for_device(self, sizes: tuple[int, int]) -> int:
        return sizes[self.scorer.device.type != "cpu"]

    def _map_batches(
        self, work: Callable[[list[Any]], Any], items: Sequence[Any], batches: list[list[int]]
    ) -> list[Any]:
        """`work` gives a result for each item of a batch; here are all results, in the order of the `items`."""
        results: dict[int, Any] = {}
        with evaluating(self.scorer), self._precision():
            if self.scorer.fast_paths and len(batches) > 1 and threads.can_share(self.scorer.model):
                return threads.map_batches(work, items, batches)
            for batch in reversed(batches):  # the longest first, so that memory runs out at once or never
                results.update(zip(batch, work([items[index] for index in batch]), strict=True))
        return [results[index] for index in range(len(items))]

    def _precision(self) -> AbstractContextManager[Any]:
        """bf16 for a large model on a GPU. A small one would lose more time converting than it gains."""
        model, device = self.scorer.model, self.scorer.device
        is_free = device.type == "cuda" and self.scorer.fast_paths and not torch.is_autocast_enabled("cuda")
        if is_free and model.dtype == torch.float32 and model.num_parameters() >= _LEAST_FOR_BF16:
            return torch.autocast("cuda", torch.bfloat16, enabled=computes_in_bf16(device))
        return nullcontext()

"""Sampling translations so that each depends on its own seed, and not on its batch, its thread or its process."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor
from transformers import LogitsProcessor, LogitsProcessorList

from hf_dual.data.batching import token_batches
from hf_dual.inference.search import EndAtLimit, length_limit
from hf_dual.models.scorers import Translator, evaluating
from hf_dual.models.side_by_side import map_batches

_CPU_TOKENS, _ACCELERATOR_TOKENS = 2048, 65_536  # of the sources in one call of `generate`


def sample(
    translator: Translator, sources: Sequence[list[int]], seeds: Sequence[Sequence[int]], temperature: float = 1.0
) -> list[list[int]]:
    """One translation of each source, through EOS, drawn from the model's own distribution at `temperature`."""
    model, eos, prompt = translator.model, translator.tokenizer.eos_token_id, len(translator.prompt)

    def sample_batch(indices: list[int], hurried: bool, positions: list[int]) -> list[list[int]]:
        """If `hurried`, it stops at a usual length, and gives no tokens for a sample that has not ended by then."""
        batch = [indices[position] for position in positions]
        limits = [prompt - 1 + length_limit(translator, sources[index]) for index in batch]
        usual = prompt + 2 + 5 * len(sources[batch[-1]]) // 4
        draws = np.stack([np.random.default_rng(list(seeds[index])).random(max(limits) + 1) for index in batch])
        ending = EndAtLimit(torch.tensor(limits, device=model.device), eos)
        inputs = translator.collate_sources([sources[index] for index in batch])
        sequences = model.generate(
            **{name: tensor.to(model.device) for name, tensor in inputs.items()},
            num_beams=1,
            do_sample=False,
            use_cache=True,
            max_length=min(usual, max(limits) + 1) if hurried else max(limits) + 1,
            forced_eos_token_id=None,
            max_new_tokens=None,
            logits_processor=LogitsProcessorList([ending, _Draw(torch.tensor(draws).float(), temperature)]),
        )
        return [ids[prompt : ids.index(eos, prompt) + 1] if eos in ids[prompt:] else [] for ids in sequences.tolist()]

    budget = _CPU_TOKENS if model.device.type == "cpu" else _ACCELERATOR_TOKENS
    samples: list[list[int]] = [[] for _ in sources]
    with evaluating(translator):
        # `generate` keeps a whole batch going for its one longest sample, so the few long ones are drawn again apart.
        for hurried in (True, False):
            indices = [index for index, ids in enumerate(samples) if not ids]
            batches = token_batches([len(sources[index]) for index in indices], budget)
            for index, ids in zip(
                indices, map_batches(partial(sample_batch, indices, hurried), batches, model), strict=True
            ):
                samples[index] = ids
    return samples


class _Draw(LogitsProcessor):
    """Leaves only the token at which the cumulative probability passes the row's next uniform number."""

    def __init__(self, uniform: Tensor, temperature: float) -> None:
        self.uniform, self.temperature = uniform.clamp(1e-7, 1 - 1e-6), temperature

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        cumulative = (scores / self.temperature).softmax(dim=-1).cumsum(dim=-1)
        drawn = self.uniform[:, input_ids.shape[1], None].to(scores.device) * cumulative[:, -1:]
        tokens = torch.searchsorted(cumulative, drawn).clamp(max=scores.shape[1] - 1)
        return torch.full_like(scores, -torch.inf).scatter_(1, tokens, 0.0)

"""Sampling translations so that each depends on its own seed, and not on its batch, its thread or its process."""

from collections.abc import Sequence
from functools import partial
from itertools import count

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from transformers import LogitsProcessor

from hf_dual.data.batching import token_batches
from hf_dual.inference.search import altering_settings, generate, length_limit, most_sentences
from hf_dual.models import marian
from hf_dual.models.scorers import Translator, evaluating
from hf_dual.models.side_by_side import map_batches

_CPU_TOKENS, _ACCELERATOR_TOKENS = 4096, 131_072  # of the sources in one batch
_CPU_PATIENCE, _ACCELERATOR_PATIENCE = 2, 16  # steps between two looks at which rows have ended


def sample(
    translator: Translator, sources: Sequence[list[int]], seeds: Sequence[Sequence[int]], temperature: float = 1.0
) -> list[list[int]]:
    """One translation of each source, through EOS, drawn from the model's own distribution at `temperature`.

    At temperature 0 it is the greedy one.
    """
    model = translator.model
    bans = altering_settings(translator) or model.generation_config.bad_words_ids
    direct = marian.is_plain(model) and not bans

    def sample_batch(indices: list[int], hurried: bool, positions: list[int]) -> list[list[int]]:
        batch = [indices[position] for position in positions]
        some = [sources[index] for index in batch]
        draw = _Draw([seeds[index] for index in batch], length_limit(translator, some[-1]), temperature, translator)
        return _step_through(translator, some, draw) if direct else _generate(translator, some, draw, hurried)

    budget = _CPU_TOKENS if model.device.type == "cpu" else _ACCELERATOR_TOKENS
    samples: list[list[int]] = [[] for _ in sources]
    with evaluating(translator):
        # `generate` keeps a whole batch going for its one longest sample, so the few long ones are drawn again apart.
        for hurried in (True, False):
            indices = [index for index, ids in enumerate(samples) if not ids]
            batches = token_batches([len(sources[index]) for index in indices], budget, most_sentences(translator, 1))
            for index, ids in zip(
                indices, map_batches(partial(sample_batch, indices, hurried), batches, model), strict=True
            ):
                samples[index] = ids
    return samples


class _Draw(LogitsProcessor):
    """Chooses the token at which the cumulative probability passes the row's next uniform number."""

    def __init__(self, seeds: list[Sequence[int]], steps: int, temperature: float, translator: Translator) -> None:
        self.temperature, self.prompt = temperature, len(translator.prompt)
        if temperature:
            uniform = np.stack([np.random.default_rng(list(seed)).random(steps) for seed in seeds])
            self.uniform = torch.tensor(uniform).float().clamp(1e-7, 1 - 1e-6).to(translator.model.device)

    def tokens(self, scores: Tensor, step: int, rows: Tensor | slice) -> Tensor:
        """(rows, 1)"""
        if not self.temperature:
            return scores.argmax(dim=1, keepdim=True)
        cumulative = (scores.float() / self.temperature).softmax(dim=-1).cumsum(dim=-1)
        drawn = self.uniform[rows, step, None] * cumulative[:, -1:]
        return torch.searchsorted(cumulative, drawn).clamp(max=scores.shape[1] - 1)

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        tokens = self.tokens(scores, input_ids.shape[1] - self.prompt, slice(None))
        return torch.full_like(scores, -torch.inf).scatter_(1, tokens, 0.0)


def _generate(translator: Translator, sources: list[list[int]], draw: _Draw, hurried: bool) -> list[list[int]]:
    """If `hurried`, it stops at a usual length, and gives no tokens for a sample that has not ended by then."""
    eos, prompt = translator.tokenizer.eos_token_id, len(translator.prompt)
    most = 2 + 5 * len(sources[-1]) // 4 if hurried else None
    sequences = generate(translator, sources, after=[draw], most_tokens=most, num_beams=1, forced_eos_token_id=None)
    return [ids[prompt : ids.index(eos, prompt) + 1] if eos in ids[prompt:] else [] for ids in sequences.tolist()]


def _step_through(translator: Translator, sources: list[list[int]], draw: _Draw) -> list[list[int]]:
    """For a plain Marian. Unlike `generate`, it drops the rows that have ended, and seldom waits for a GPU."""
    model, eos, device = translator.model, translator.tokenizer.eos_token_id, translator.model.device
    decoder = marian.Decoder(model, **{name: t.to(device) for name, t in translator.collate_sources(sources).items()})
    limits = [length_limit(translator, ids) for ids in sources]
    outputs = torch.full((len(sources), max(limits)), eos, device=device)
    rows, ended = torch.arange(len(sources), device=device), torch.zeros(len(sources), dtype=torch.bool, device=device)
    lasts, tokens = torch.tensor(limits, device=device) - 1, outputs.new_full((len(sources), 1), translator.prompt[0])
    for step in count():
        logits = functional.linear(decoder.features(tokens)[:, 0], model.lm_head.weight, model.final_logits_bias[0])
        tokens = draw.tokens(logits, step, rows).masked_fill_(lasts[rows, None] == step, eos)
        outputs[rows, step] = tokens[:, 0]
        ended |= tokens[:, 0] == eos
        if (step + 1) % (_CPU_PATIENCE if rows.is_cpu else _ACCELERATOR_PATIENCE) and step + 1 < max(limits):
            continue
        if not len(going := (~ended).nonzero()[:, 0]):
            break
        if len(going) < 0.9 * len(rows):  # since dropping rows copies all the others
            decoder.keep(going)
            rows, ended, tokens = rows[going], ended[going], tokens[going]
    return [ids[: ids.index(eos) + 1] for ids in outputs.tolist()]

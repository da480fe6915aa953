"""Beam search over many sentences, from text to text."""

import re
from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from transformers import LogitsProcessor, LogitsProcessorList

from hf_dual.data.batching import token_batches
from hf_dual.models.scorers import Translator, evaluating

# Source tokens × beams in one call of `generate`.
_CPU_TOKENS, _ACCELERATOR_TOKENS = 4096, 65_536
_LINE_BREAK = re.compile("[\n\r\v\f\x1c-\x1e\x85\u2028\u2029]+")


class _EndAtLimit(LogitsProcessor):
    """Ends each sentence at its own limit, so that no translation depends on the others in its batch."""

    def __init__(self, limits: Tensor, eos: int) -> None:
        self.limits, self.eos, self.earliest = limits, eos, int(limits.min())

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        if input_ids.shape[1] < self.earliest:
            return scores
        ended = (input_ids.shape[1] >= self.limits).repeat_interleave(len(scores) // len(self.limits))
        other_tokens = torch.arange(scores.shape[1], device=scores.device) != self.eos
        return scores.masked_fill(ended[:, None] & other_tokens, -torch.inf)


def beam_search(
    translator: Translator,
    sources: Sequence[list[int]],
    num_beams: int,
    batch_size: int | None = None,
    on_batch: Callable[[int], object] = lambda done: None,
) -> list[list[str]]:
    """The distinct candidates for each encoded source, best first by log-probability per token. Each is one line."""
    model, tokenizer = translator.model, translator.tokenizer
    budget = _CPU_TOKENS if model.device.type == "cpu" else _ACCELERATOR_TOKENS
    candidates: list[list[str]] = [[] for _ in sources]
    with evaluating(translator):
        for batch in token_batches([len(ids) for ids in sources], budget // num_beams, batch_size):
            inputs = translator.collate_sources([sources[index] for index in batch])
            limits = [min(3 * len(sources[index]) + 10, translator.max_length - 1) for index in batch]
            ending = _EndAtLimit(torch.tensor(limits, device=model.device), tokenizer.eos_token_id)
            sequences = model.generate(
                **{name: tensor.to(model.device) for name, tensor in inputs.items()},
                num_beams=num_beams,
                num_return_sequences=num_beams,
                do_sample=False,
                use_cache=True,
                max_length=max(limits) + 1,
                max_new_tokens=None,
                logits_processor=LogitsProcessorList([ending]),
            )
            texts = tokenizer.batch_decode(sequences[:, len(translator.prompt) :].tolist(), skip_special_tokens=True)
            for row, index in enumerate(batch):
                beam = texts[row * num_beams : (row + 1) * num_beams]
                candidates[index] = list(dict.fromkeys(_LINE_BREAK.sub(" ", text).strip() for text in beam))
            on_batch(len(batch))
    return candidates

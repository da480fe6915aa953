"""When a Marian can do without `generate`, and how it then samples."""

from __future__ import annotations

from itertools import count
from typing import TYPE_CHECKING

import torch
from torch.nn import functional

from hf_dual.models.backbones import is_stock_marian
from hf_dual.models.fast.marian import Decoder

if TYPE_CHECKING:
    from hf_dual.models.direction import Direction
    from hf_dual.models.sampling import Draw

# Generation settings that change or ban tokens' scores, with the values at which they do not.
_NEUTRAL = {
    **dict.fromkeys(("repetition_penalty", "encoder_repetition_penalty", "guidance_scale"), 1),
    **dict.fromkeys(("no_repeat_ngram_size", "encoder_no_repeat_ngram_size", "min_length", "min_new_tokens"), 0),
    **dict.fromkeys(("sequence_bias", "suppress_tokens", "begin_suppress_tokens", "exponential_decay_length_penalty")),
}
_CPU_PATIENCE, _ACCELERATOR_PATIENCE = 2, 16  # steps of sampling between two looks at which rows have ended


def altering_settings(direction: Direction) -> list[str]:
    """The model's generation settings that make its search more than plain beam search."""
    generation = direction.model.generation_config
    neutral = _NEUTRAL if direction.tags else _NEUTRAL | {"forced_bos_token_id": None}
    return [name for name, value in neutral.items() if getattr(generation, name, None) not in (None, value, [])]


def has_own_search(direction: Direction, num_beams: int) -> bool:
    """Whether `search_marian` can stand in for `generate`."""
    model, generation = direction.model, direction.model.generation_config
    forces_eos = generation.forced_eos_token_id is not None
    if altering_settings(direction) or generation.bad_words_ids or generation.renormalize_logits or forces_eos:
        return False
    ends_as_usual = generation.early_stopping != "never" and generation.eos_token_id in (direction.eos, [direction.eos])
    is_usual = ends_as_usual and not direction.tags and num_beams < direction.vocab_size / 2
    is_cpu_fp32 = model.device.type == "cpu" and model.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    return (
        is_usual
        and (is_cpu_fp32 or model.device.type == "cuda")
        and is_stock_marian(model)
        and "generate" not in vars(model)
    )


def has_own_sampling(direction: Direction) -> bool:
    model = direction.model
    return is_stock_marian(model) and not (altering_settings(direction) or model.generation_config.bad_words_ids)


def sample_marian(direction: Direction, sources: list[list[int]], draw: Draw) -> list[list[int]]:
    """Unlike `generate`, it drops the rows that have ended, and seldom waits for a GPU."""
    model, eos, device = direction.model, direction.tokenizer.eos_token_id, direction.device
    decoder = Decoder(model, **direction.collate_sources(sources, device))
    limits = [direction.length_limit(ids) for ids in sources]
    outputs = torch.full((len(sources), max(limits)), eos, device=device)
    rows, ended = torch.arange(len(sources), device=device), torch.zeros(len(sources), dtype=torch.bool, device=device)
    lasts, tokens = torch.tensor(limits, device=device) - 1, outputs.new_full((len(sources), 1), direction.prompt[0])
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

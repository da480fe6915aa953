"""Searching, sampling and reranking without computing what is known already, or cannot change the result."""

import math
from collections.abc import Sequence
from itertools import count
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from hf_dual.fast.beams import search_marian
from hf_dual.fast.marian import Decoder
from hf_dual.inference.reranker import Beams, CandidateScorer
from hf_dual.inference.rules import Hypothesis, Weights, dual_score, rank
from hf_dual.inference.sampling import Draw
from hf_dual.models.backbones import is_stock_marian
from hf_dual.models.direction import BeamHypothesis, Direction

# Generation settings that change or ban tokens' scores, with the values at which they do not.
_NEUTRAL = {
    **dict.fromkeys(("repetition_penalty", "encoder_repetition_penalty", "guidance_scale"), 1),
    **dict.fromkeys(("no_repeat_ngram_size", "encoder_no_repeat_ngram_size", "min_length", "min_new_tokens"), 0),
    **dict.fromkeys(("sequence_bias", "suppress_tokens", "begin_suppress_tokens", "exponential_decay_length_penalty")),
}
_CPU_PATIENCE, _ACCELERATOR_PATIENCE = 2, 16  # steps of sampling between two looks at which rows have ended
_OWN_SEARCH_TOKENS = 16_384
_ROUNDS = (1, 4, None)  # how many of each source's candidates the reverse model may have seen after each round


def altering_settings(direction: Direction) -> list[str]:
    """The model's generation settings that make its search more than plain beam search."""
    generation = direction.model.generation_config
    neutral = _NEUTRAL if direction.tags else _NEUTRAL | {"forced_bos_token_id": None}
    return [name for name, value in neutral.items() if getattr(generation, name, None) not in (None, value, [])]


def _has_own_search(direction: Direction, num_beams: int) -> bool:
    """Whether `search_marian` can stand in for `generate`. It reads values on the host, so it is for a CPU."""
    model, generation = direction.model, direction.model.generation_config
    forces_eos = generation.forced_eos_token_id is not None
    if altering_settings(direction) or generation.bad_words_ids or generation.renormalize_logits or forces_eos:
        return False
    ends_as_usual = generation.early_stopping != "never" and generation.eos_token_id in (direction.eos, [direction.eos])
    is_usual = ends_as_usual and not direction.tags and 1 < num_beams < direction.vocab_size / 2
    is_cpu_fp32 = model.device.type == "cpu" and model.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    return is_usual and is_cpu_fp32 and is_stock_marian(model) and "generate" not in vars(model)


def search_tokens(direction: Direction, num_beams: int) -> Any:
    """Sentences that leave a batch as they end make a larger one worth while."""
    return _OWN_SEARCH_TOKENS if _has_own_search(direction, num_beams) else NotImplemented


def beam_search(direction: Direction, sources: list[list[int]], num_beams: int) -> Any:
    """Notes each beam's log-probability if it were to end there, which saves scoring the candidates again.

    `sequences_scores` will not do: it is normalised, and comes only with every step's scores for the whole vocabulary.
    """
    if num_beams == 1 or altering_settings(direction) or not direction.is_encoder_decoder:
        return NotImplemented
    if _has_own_search(direction, num_beams) and all(beams := search_marian(direction, sources, num_beams)):
        return [beam[min(place, len(beam) - 1)] for beam in beams for place in range(num_beams)]
    endings: dict[tuple[int, ...], float] = {}  # by the number of the sentence, and the tokens before EOS
    rows: dict[tuple[int, ...], int] = {}
    totals = last_scores = torch.empty(0)

    def note(ids: Tensor, scores: Tensor) -> Tensor:
        nonlocal rows, totals, last_scores
        keys = [(row // num_beams, *tokens) for row, tokens in enumerate(ids.tolist())]
        parents = [rows[key[:-1]] for key in keys if rows]
        totals = totals[parents] + last_scores[parents, ids[:, -1]] if parents else scores.new_zeros(len(keys))
        rows, last_scores = {key: row for row, key in reversed(list(enumerate(keys)))}, scores
        ended = (totals + scores[:, direction.tokenizer.eos_token_id]).tolist()
        endings.update((key, ended[row]) for key, row in rows.items() if math.isfinite(ended[row]))
        return scores

    found = enumerate(direction.generate_ids(sources, note, num_beams=num_beams, num_return_sequences=num_beams))
    limits = [direction.length_limit(ids) for ids in sources]  # where EOS may have been forced, with a score of 0
    return [
        BeamHypothesis(ids, endings.get((row // num_beams, *ids[:-1])) if len(ids) < limits[row // num_beams] else None)
        for row, ids in found
    ]


def sample_batch(direction: Direction, sources: list[list[int]], draw: Draw, hurried: bool) -> Any:
    """For a stock Marian. Unlike `generate`, it drops the rows that have ended, and seldom waits for a GPU."""
    model, eos, device = direction.model, direction.tokenizer.eos_token_id, direction.device
    if not is_stock_marian(model) or altering_settings(direction) or model.generation_config.bad_words_ids:
        return NotImplemented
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


def best(scorer: CandidateScorer, sources: Sequence[str], beams: Beams, weights: Weights) -> list[Hypothesis]:
    """A term without weight is not computed. And since log P(x|y) ≤ 0, the reverse model, which costs most, need not
    see a candidate whose other terms are already below the best whole score.
    """
    marked = scorer.with_copies_marked(sources, beams)
    beams = [[one for one in beam if not one.is_copy] or beam for beam in marked]
    for name, weight in {"log_p_y_given_x": weights.alpha, "log_p_y": weights.lm_weight}.items():
        beams = scorer.fill(name, sources, beams) if weight else beams
    waiting = [sorted(beam, key=lambda hypothesis: -dual_score(hypothesis, weights)) for beam in beams]
    if weights.alpha == 1:
        return [rank(beam[:1], weights)[0] for beam in waiting]
    scored: Beams = [[] for _ in beams]
    for start, end in zip((0, *_ROUNDS), _ROUNDS, strict=False):
        bars = [max((dual_score(one, weights) for one in done), default=-math.inf) for done in scored]
        hopeful = [
            [hypothesis for hypothesis in beam[start:end] if dual_score(hypothesis, weights) >= bar]
            for beam, bar in zip(waiting, bars, strict=True)
        ]
        for done, new in zip(scored, scorer.fill("log_p_x_given_y", sources, hopeful), strict=True):
            done += new
    return [rank(sorted(done, key=lambda one: one.beam_rank or 0), weights)[0] for done in scored]

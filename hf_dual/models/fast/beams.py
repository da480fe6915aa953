"""The beam search of `generate` for a stock Marian, with the same hypotheses.

A sentence's beams are one row of the decoder's batch. So they share the source's keys and values, and those of their
common prefixes, and nothing is copied when they change places. A sentence leaves the batch once its search is over.
Only then does the host read anything, so a GPU is not kept waiting for each token.
"""

from itertools import count
from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.nn import functional

from hf_dual.models.base import BeamHypothesis
from hf_dual.models.fast.marian import Decoder

if TYPE_CHECKING:
    from hf_dual.models.direction import Direction

# On a CPU, and elsewhere: the steps between two looks at which sentences are done, and the most between two removals
# of them and of the prefixes that no beam has any more.
_LOOKING, _TIDYING = {True: 1, False: 8}, {True: 3, False: 8}


def search_marian(direction: "Direction", sources: list[list[int]], size: int) -> list[list[BeamHypothesis]]:
    """Each source's `size` best hypotheses, or as many as have a probability."""
    model, eos, generation = direction.model, direction.eos, direction.model.generation_config
    penalty = 1.0 if generation.length_penalty is None else generation.length_penalty
    device, lasts = direction.device, [direction.length_limit(ids) for ids in sources]
    decoder, results = Decoder(model, **direction.collate_sources(sources, device)), dict[int, list[BeamHypothesis]]()
    numbers, limits = torch.arange(len(sources), device=device), torch.tensor(lasts, device=device)
    is_not_eos, own = torch.arange(len(model.lm_head.weight), device=device) != eos, torch.eye(size, device=device) > 0
    # Each of these is by sentence and beam. `sees` is a beam's own prefix. The best hypotheses that have ended are
    # `found`, with their `log_ps`, and with the `normalised` by which they are compared.
    totals, log_ps, normalised = torch.full((3, len(sources), size), -torch.inf, device=device)
    totals[:, 0], sees = 0, own.expand(len(sources), -1, -1)
    history = found = numbers.new_full((len(sources), size, 1), direction.prompt[0])
    for length in count(1):
        features = decoder.branch(history[..., -1], length - 1, sees)
        scores = functional.linear(features, model.lm_head.weight, model.final_logits_bias[0]).log_softmax(
            2, torch.float32
        )
        scores += totals[..., None]
        if length in lasts:
            scores.masked_fill_((limits == length)[:, None, None] & is_not_eos, -torch.inf)
        totals, parents, tokens = _best(scores, 2 * size)
        rows = torch.arange(len(numbers), device=device)[:, None]
        history = torch.cat([history[rows, parents], tokens[..., None]], dim=2)

        ended = totals.where((tokens == eos) & (totals > -torch.inf), -torch.inf)[:, :size]
        normalised, best = torch.cat([normalised, ended / length**penalty], dim=1).topk(size)
        log_ps = torch.cat([log_ps, ended], dim=1).gather(1, best)
        found = torch.cat([functional.pad(found, (0, 1), value=eos), history[:, :size]], dim=1)[rows, best]

        totals, going = totals.masked_fill(tokens == eos, -torch.inf).topk(size)
        history = history[rows, going]
        sees = torch.cat([sees[rows, parents.gather(1, going)], own.expand(len(numbers), -1, -1)], dim=2)
        is_open = totals[:, 0] / length**penalty > normalised[:, -1]
        if generation.early_stopping:
            is_open &= normalised[:, -1] == -torch.inf
        totals = totals.where(is_open[:, None], -torch.inf)
        if length % _LOOKING[rows.is_cpu] and length < max(lasts):
            continue
        left = is_open.nonzero()[:, 0]
        if length % _TIDYING[rows.is_cpu] and len(left) >= 0.85 * len(numbers):
            continue
        done = (~is_open).nonzero()[:, 0]
        for number, *beam in zip(numbers[done].tolist(), found[done].tolist(), log_ps[done].tolist(), strict=True):
            hypotheses = (hypothesis for hypothesis in zip(*beam, strict=True) if hypothesis[1] > -torch.inf)
            results[number] = [BeamHypothesis(ids[1 : ids.index(eos, 1) + 1], log_p) for ids, log_p in hypotheses]
        if not len(left):
            break
        numbers, limits, totals, history = (part[left] for part in (numbers, limits, totals, history))
        found, log_ps, normalised = (part[left] for part in (found, log_ps, normalised))
        sees = decoder.keep_seen(left, sees[left])
    return [results[number] for number in range(len(sources))]


def _best(scores: Tensor, number: int) -> tuple[Tensor, Tensor, Tensor]:
    """Of each sentence's (beams, vocabulary) scores, the highest, with their beams and tokens.

    They are all in the columns with the highest maxima, which are much quicker to find.
    """
    columns = scores.amax(dim=1).topk(number, sorted=False)[1]
    values, places = scores.gather(2, columns[:, None].expand(-1, scores.shape[1], -1)).flatten(1).topk(number)
    return values, places // number, columns.gather(1, places % number)

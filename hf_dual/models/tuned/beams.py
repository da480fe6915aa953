"""The beam search of `generate` for a stock Marian, with the same hypotheses.

A sentence's beams are one row of the decoder's batch. So they share the source's keys and values, and those of their
common prefixes, and nothing is copied when they change places. A sentence leaves the batch once its search is over.
"""

from itertools import count
from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.nn import functional

from hf_dual.models.batches import BeamHypothesis
from hf_dual.models.tuned.marian import Decoder
from hf_dual.models.tuned.softmax import log_sum_exp

if TYPE_CHECKING:
    from hf_dual.models.direction import Direction

_TIDYING = 3  # steps between two removals of the sentences and the prefixes that are done with


def search_marian(direction: "Direction", sources: list[list[int]], size: int) -> list[list[BeamHypothesis]]:
    """Each source's `size` best hypotheses, or as many as have a probability."""
    model, eos, generation = direction.model, direction.eos, direction.model.generation_config
    penalty = 1.0 if generation.length_penalty is None else generation.length_penalty
    decoder, finished = Decoder(model, **direction.collate_sources(sources)), [list[BeamHypothesis]() for _ in sources]
    numbers, limits = torch.arange(len(sources)), torch.tensor([direction.length_limit(ids) for ids in sources])
    # Each of these is by sentence and beam. `kept` has the best finished scores, and `sees` a beam's own prefix.
    totals, kept = torch.full((2, len(sources), size), -torch.inf)
    totals[:, 0], own = 0, torch.eye(size, dtype=torch.bool)
    history, sees = torch.full((len(sources), size, 1), direction.prompt[0]), own.expand(len(sources), -1, -1)
    for length in count(1):
        features = decoder.branch(history[..., -1], length - 1, sees)
        scores = functional.linear(features, model.lm_head.weight, model.final_logits_bias[0])
        scores += (totals - log_sum_exp(scores))[..., None]
        if (is_last := limits == length).any():
            scores[is_last, :, :eos] = scores[is_last, :, eos + 1 :] = -torch.inf
        totals, parents, tokens = _best(scores, 2 * size)
        rows = torch.arange(len(numbers))[:, None]
        history = torch.cat([history[rows, parents], tokens[..., None]], dim=2)

        ends = (tokens[:, :size] == eos) & (totals[:, :size] > -torch.inf)
        if len((where := ends.nonzero(as_tuple=True))[0]):
            new = numbers[where[0]].tolist(), history[where][:, 1:].tolist(), totals[where].tolist()
            for number, ids, log_p in zip(*new, strict=True):
                finished[number].append(BeamHypothesis(ids, log_p))
            kept = torch.cat([kept, totals[:, :size].where(ends, -torch.inf) / length**penalty], dim=1).topk(size)[0]

        totals, going = totals.masked_fill(tokens == eos, -torch.inf).topk(size)
        history = history[rows, going]
        sees = torch.cat([sees[rows, parents[rows, going]], own.expand(len(numbers), -1, -1)], dim=2)
        is_open = totals[:, 0] / length**penalty > kept[:, -1]
        if generation.early_stopping:
            is_open &= kept[:, -1] == -torch.inf
        if not len(left := is_open.nonzero()[:, 0]):
            break
        totals[~is_open] = -torch.inf
        if length % _TIDYING == 0 or len(left) < 0.85 * len(numbers):
            numbers, limits, totals, kept, history = (part[left] for part in (numbers, limits, totals, kept, history))
            sees = decoder.keep_seen(left, sees[left])
    return [sorted(some, key=lambda one: -(one.log_p or 0) / len(one.ids) ** penalty)[:size] for some in finished]


def _best(scores: Tensor, number: int) -> tuple[Tensor, Tensor, Tensor]:
    """Of each sentence's (beams, vocabulary) scores, the highest, with their beams and tokens.

    They are all in the columns with the highest maxima, which are much quicker to find.
    """
    columns = scores.amax(dim=1).topk(number, sorted=False)[1]
    values, places = scores.gather(2, columns[:, None].expand(-1, scores.shape[1], -1)).flatten(1).topk(number)
    return values, places // number, columns.gather(1, places % number)

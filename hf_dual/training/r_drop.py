"""R-Drop (Liang et al. 2021): each sentence passes twice, under other dropout, and the two must predict alike."""

from typing import Any

import torch
from torch import Tensor, nn

from hf_dual.losses import inconsistency
from hf_dual.models.batches import IGNORED, DetailedLogProbs
from hf_dual.models.pair import DualModel
from hf_dual.training.arguments import DualTrainingArguments
from hf_dual.training.sampled_softmax import with_sampled_vocabulary


def step_scores(
    model: nn.Module, inputs: dict[str, Any], pair: DualModel, args: DualTrainingArguments
) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """What `model`, the pair in its wrappers, gives for the inputs; and under R-Drop each direction's penalties."""
    if not (args.r_drop and pair.training):
        return model(**with_sampled_vocabulary(inputs, pair, args)), {}
    names = [one.name for one in pair.directions if inputs.get(one.name)]
    twice = {name: {key: torch.cat([rows, rows]) for key, rows in inputs[name].items()} for name in names}
    scores, penalties = model(**with_sampled_vocabulary(inputs | twice, pair, args), output_distribution=True), {}
    for name in names:
        first, second = scores[name].distribution.chunk(2)
        penalties[name] = args.r_drop * inconsistency(first, second, inputs[name]["labels"] != IGNORED)
        scores[name] = _as_one_pass(scores[name]._replace(distribution=None))
    return scores, penalties


def _as_one_pass(scores: DetailedLogProbs) -> DetailedLogProbs:
    """The mean of the two passes' sums, with the details of the first."""
    log_p, smoothing_term = (sums.view(2, -1).mean(dim=0) for sums in scores[:2])
    return DetailedLogProbs(log_p, smoothing_term, *_first_pass(scores[2:]))


def _first_pass(detail: Any) -> Any:
    if isinstance(detail, tuple):
        return tuple(map(_first_pass, detail))
    return None if detail is None else detail.chunk(2)[0]

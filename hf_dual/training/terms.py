"""The further terms of the loss, and the forward pass that gives them what they need."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from hf_dual.dual_model.model import DualModel
from hf_dual.errors import InputError
from hf_dual.losses import inconsistency, missed_copies
from hf_dual.models.batches import IGNORED, Batch, LogProbs
from hf_dual.training.arguments import DualTrainingArguments
from hf_dual.training.sampled_softmax import with_sampled_vocabulary

Scores = dict[str, LogProbs]  # under "xy" and "yx", and for the language models under "x" and "y"
DIRECTIONS = ("xy", "yx")


@dataclass(frozen=True)
class LossTerm:
    """A term that is added to the loss of each sentence pair in training, and is logged under its name.

    Args:
        name: Its name in the logs and in a run's report.
        function: From the models' scores and their batches, each under "xy" and "yx", to one value for each sentence.
        weight: What that value is multiplied by.
        needs: What the scores must have besides `log_p`: any of "token_log_p", "logits" and "hidden_states".

    Example:
        >>> LossTerm("imbalance", lambda scores, batches: (scores["xy"].log_p - scores["yx"].log_p).abs(), weight=0.1)
    """

    name: str
    function: Callable[[Scores, dict[str, Batch]], Tensor]
    weight: float = 1.0
    needs: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if unknown := set(self.needs) - set(LogProbs._fields[2:]):
            raise InputError(f"The term {self.name} needs {min(unknown)!r}. Give token_log_p, logits or hidden_states.")

    def values(self, scores: Scores, batches: dict[str, Batch]) -> Tensor:
        if (values := self.function(scores, batches)).shape != scores["xy"].log_p.shape:
            raise InputError(
                f"The term {self.name} must give one value for each sentence, not the shape {tuple(values.shape)}."
            )
        return values


def built_in_terms(args: DualTrainingArguments) -> list[LossTerm]:
    terms = [
        LossTerm("r_drop", r_drop, args.r_drop, needs=("distribution",)),
        LossTerm("copy_attention", _copy_attention, args.copy_attention, needs=("attention",)),
    ]
    return [term for term in terms if term.weight]


def r_drop_of(scores: LogProbs, batch: Batch) -> Tensor:
    """R-Drop (Liang et al. 2021): two passes of a sentence, under other dropout, must predict alike."""
    first, second = scores.distribution.chunk(2)  # type: ignore[union-attr]
    return inconsistency(first, second, batch["labels"] != IGNORED)


def r_drop(scores: Scores, batches: dict[str, Batch]) -> Tensor:
    return r_drop_of(scores["xy"], batches["xy"]) + r_drop_of(scores["yx"], batches["yx"])


def _copy_attention(scores: Any, batches: dict[str, Batch]) -> Tensor:
    xy, yx = (
        missed_copies(scores[way].attention[:, 0], batches[way]["input_ids"], batches[way]["labels"])
        for way in DIRECTIONS
    )
    return xy + yx


def forward_pass(
    wrapped: nn.Module, inputs: dict[str, Any], model: DualModel, args: DualTrainingArguments, needs: Collection[str]
) -> Scores:
    """What the model, in its wrappers, gives. A `distribution` is of two passes, whose means are the other scores."""
    inputs = inputs | {f"output_{need.removeprefix('encoder_')}": True for need in needs}
    doubled = [way for way in DIRECTIONS if inputs.get(way)] if "distribution" in needs else []
    inputs |= {way: {key: torch.cat([rows, rows]) for key, rows in inputs[way].items()} for way in doubled}
    scores = wrapped(**with_sampled_vocabulary(inputs, model, args))
    for way in doubled:
        log_p, smoothing_term = (sums.view(2, -1).mean(dim=0) for sums in scores[way][:2])
        scores[way] = LogProbs(log_p, smoothing_term, *_first_pass(scores[way][2:]))._replace(
            distribution=scores[way].distribution
        )
    return scores


def _first_pass(detail: Any) -> Any:
    if isinstance(detail, tuple):
        return tuple(map(_first_pass, detail))
    return None if detail is None else detail.chunk(2)[0]

"""What a trainer sees to before it trains a dual model."""

import logging

from torch import nn
from transformers import Trainer, get_scheduler

from hf_dual.data import mixing
from hf_dual.data.characters import count_characters, listed
from hf_dual.data.words import composed
from hf_dual.dual_model.model import DualModel
from hf_dual.errors import InputError, first_line
from hf_dual.models import tying, vocabulary
from hf_dual.models.backbones import T5_FAMILY
from hf_dual.training.arguments import DualTrainingArguments
from hf_dual.training.validation import metric_names

logger = logging.getLogger(__name__)

_MOST_SPOILT = 0.05  # of the targets; any corpus has a stray symbol in a few


def check_arguments(args: DualTrainingArguments, has_own_metrics: bool) -> None:
    """Refuse now what transformers would refuse only once a stage has begun, perhaps hours into a run."""
    names = metric_names(is_semi=hasattr(args, "method")).union(
        *(metric.logged_names for metric in args.further_metrics)
    )
    if (judge := args.metric_for_best_model) and judge.removeprefix("eval_") not in names and not has_own_metrics:
        remedy = f"Choose one of {', '.join(sorted(names))}, or give stages.start a compute_metrics."
        raise InputError(f"--metric_for_best_model {judge} is not measured. {remedy}")
    if args.optim_target_modules:  # such an optimiser can be made for the real model alone
        return
    try:
        kind, options = Trainer.get_optimizer_cls_and_kwargs(args, model := nn.Linear(2, 2))
        optimizer = kind(options.pop("model", None) or model.parameters(), **options)
        get_scheduler(args.lr_scheduler_type, optimizer, 1, 10**6, args.lr_scheduler_kwargs)
    except Exception as error:  # each optimiser and scheduler refuses in its own way
        flags = f"--optim {args.optim.value} with --lr_scheduler_type {args.lr_scheduler_type.value}"
        raise InputError(
            f"{flags} cannot be used: {first_line(error)} See --optim_args and --lr_scheduler_kwargs."
        ) from error


def keep_trained_weights_exact(model: DualModel) -> None:
    """The frozen base of an adapter may stay in half precision."""
    for direction in model.directions:
        if halved := [
            weight for weight in direction.parameters() if weight.requires_grad and weight.element_size() < 4
        ]:
            logger.info(f"Half-precision weights lose small updates, so those of {direction.label} become fp32.")
            for weight in halved:
                weight.data = weight.data.float()
            if direction.adapter is None:
                direction.float()


def check_copy_attention(model: DualModel) -> None:
    if obstacle := copy_attention_obstacle(model):
        raise InputError(f"copy_attention needs {obstacle}. Leave it out for this dual model.")


def copy_attention_obstacle(model: DualModel) -> str | None:
    """What one direction reads must be, token for token, what the other writes."""
    xy, yx = model.directions
    # OPUS-MT's tokenizer cuts sources and targets with two different models.
    is_joint = xy.tokenizer.get_vocab() == yx.tokenizer.get_vocab() and not hasattr(xy.tokenizer, "spm_target")
    if any(direction.model.config.model_type != "marian" for direction in (xy, yx)) or model.config.shares_model:
        return "two Marian models"
    if xy.prefix or yx.prefix or not is_joint:
        return "one tokenizer for both languages and both directions, and no prefix"
    if xy.model.config.decoder_layerdrop or yx.model.config.decoder_layerdrop:
        return "decoders that drop no layers"
    return None


def can_tie(model: DualModel) -> bool:
    is_plain = model.xy.adapter is None and model.yx.adapter is None and not model.config.shares_model
    return is_plain and tying.have_equal_matrices(model.forward_model, model.backward_model)


def settle_ties(model: DualModel, are_tied: bool) -> None:
    if are_tied and not can_tie(model):
        raise InputError("tie_directions needs two whole models whose matrices are equal. Leave it out for this model.")
    if are_tied:
        tying.tie(model.forward_model, model.backward_model)
    elif not model.config.shares_model:
        tying.untie(model.forward_model, model.backward_model)


def check_precision(model: DualModel, is_fp16: bool) -> None:
    for direction in model.directions if is_fp16 else ():
        if direction.model.config.model_type in T5_FAMILY:
            raise InputError(
                f"{direction.model_name} is a T5, whose activations overflow in fp16. Give bf16, or neither."
            )


def check_characters(model: DualModel, rows: mixing.Rows) -> None:
    """A direction must not be taught to write `<unk>` in their place. It goes by a sample, and reads no stream."""
    sample = [] if isinstance(rows, mixing.Stream) else mixing.sample(rows)
    for direction in (direction for direction in model.directions if not direction.is_extended):
        targets = composed(target for _, target in direction.oriented(sample))
        lost = vocabulary.unwritable_characters(direction.tokenizer, count_characters(targets))
        finding = (
            f"{direction.label} can never write {listed(lost)} of a sample of the training pairs. "
            "To add them, give the pairs to DualModel.from_models as extend_for."
        )
        if sum(not lost.keys().isdisjoint(target) for target in targets) > _MOST_SPOILT * len(targets):
            raise InputError(finding)
        if lost:
            logger.warning(finding)

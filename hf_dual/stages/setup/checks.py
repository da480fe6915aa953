"""Training arguments that transformers would refuse only once a stage has begun, perhaps hours into a run."""

from collections.abc import Iterator
from contextlib import contextmanager

from torch import nn
from transformers import Trainer, get_scheduler
from transformers.integrations import get_reporting_integration_callbacks
from transformers.utils import is_liger_kernel_available

from hf_dual.errors import InputError, first_line
from hf_dual.training.arguments import DualSemiArguments, DualTrainingArguments

# What evaluations measure: always, with language models, and on monolingual text.
ALWAYS = ("bleu", "bleu_xy", "bleu_yx", "chrf_xy", "chrf_yx", "loss", "log_p_y_given_x", "log_p_x_given_y", "runtime")
WITH_LMS = ("log_p_x", "log_p_y", "gap", "gap_squared")
_EACH_WAY = ("round_trip_bleu", "length_ratio", "repetition", "distinct", "copied")
IN_SEMI = tuple(f"{name}_{way}" for name in _EACH_WAY for way in ("xy", "yx"))


def check_arguments(args: DualTrainingArguments, has_own_metrics: bool) -> None:
    metrics = ALWAYS + WITH_LMS + IN_SEMI * isinstance(args, DualSemiArguments)
    metrics += tuple(name for measure in args.measures for name in measure.logged_names)
    if (metric := args.metric_for_best_model) and metric.removeprefix("eval_") not in metrics and not has_own_metrics:
        remedy = f"Choose one of {', '.join(metrics)}, or give stages.start a compute_metrics."
        raise InputError(f"--metric_for_best_model {metric} is not measured. {remedy}")
    if args.use_liger_kernel and not is_liger_kernel_available():
        raise InputError("--use_liger_kernel needs the package liger-kernel. Install it, or leave the flag out.")
    if args.neftune_noise_alpha is not None:
        raise InputError("--neftune_noise_alpha is not supported for a pair. Leave it out.")
    for reporter in args.report_to:
        with _trying(f"--report_to {reporter}"):
            for callback in get_reporting_integration_callbacks([reporter]):
                if reporter != "codecarbon":  # whose constructor starts to track
                    callback()
    if args.optim_target_modules:  # such an optimiser can be made for the real model alone
        return
    with _trying(f"--optim {args.optim.value}, with these settings,"):
        kind, options = Trainer.get_optimizer_cls_and_kwargs(args, model := nn.Linear(2, 2))
        optimizer = kind(options.pop("model", None) or model.parameters(), **options)
    with _trying(f"--lr_scheduler_type {args.lr_scheduler_type.value}", "Its settings go in --lr_scheduler_kwargs."):
        get_scheduler(args.lr_scheduler_type, optimizer, 1, 10**6, args.lr_scheduler_kwargs)


@contextmanager
def _trying(flag: str, remedy: str = "") -> Iterator[None]:
    try:
        yield
    except Exception as error:  # each integration refuses in its own way
        raise InputError(f"{flag} cannot be used: {first_line(error)} {remedy}".strip()) from error

"""From the tokens of an update, which are the same on any hardware, to the batches of one device."""

import copy
import math
from typing import Any

from hf_dual.runtime.hardware import fitting_tokens
from hf_dual.training.arguments import DualTrainingArguments

_R_DROP_MEMORY = 4  # against a plain step: two passes, which keep their distributions


def fitted_to_device(args: DualTrainingArguments, model: Any) -> DualTrainingArguments:
    """A copy. A lowered `max_tokens_per_batch` or a lack of memory cuts each batch into parts of the same update."""
    args, scorers = copy.copy(args), getattr(model, "scorers", [model])
    if args.tokens_per_update:
        fitting = fitting_tokens(scorers, max(scorer.vocab_size for scorer in scorers), args.device)
        fitting = args.max_tokens_per_batch or max(1, fitting // (_R_DROP_MEMORY if args.r_drop else 1))
        tokens = math.ceil(args.tokens_per_update / args.batches_per_update)
        parts = math.ceil(tokens / fitting)
        args.max_tokens_per_batch, args.tokens_per_update = max(1, tokens // parts), None
        args.per_device_train_batch_size = math.ceil(args.per_device_train_batch_size / parts)
        args.gradient_accumulation_steps = math.ceil(args.batches_per_update / args.world_size) * parts
    return args

"""How long a run will train, from its planned steps and the time of one trial batch."""

import logging
import time

import torch
from accelerate.utils import send_to_device
from tqdm import tqdm

from hf_dual.data import mixing
from hf_dual.data.batching import token_batches
from hf_dual.dual_model.model import DualModel
from hf_dual.models.engine import evaluating
from hf_dual.runtime.memory import reuse_freed_memory
from hf_dual.stages.run import Run, stage
from hf_dual.training.arguments import DualTrainingArguments
from hf_dual.training.batch_size import fitted_to_device
from hf_dual.training.fixed_shapes import fixed_shapes
from hf_dual.training.sampled_softmax import with_sampled_vocabulary

logger = logging.getLogger(__name__)

_OVERHEAD = 1.3  # of a step over its two passes: the optimiser, and making the batch
_LM_COST, _SEMI_COST = 0.35, 1.5  # against a step on pairs; one on monolingual text must translate it first
_R_DROP_COST = 1.7  # since its two passes share the overhead


@stage
def forecast(run: Run, pair: DualModel) -> None:
    """Say how many steps the run's plan has, and about how long they will take.

    Args:
        run: From `start`.
        pair: From `initial_pair`. It is not changed.

    Example:
        >>> stages.forecast(run, model)
    """
    planned = {name: arguments for name, arguments in run.plan.stages.items() if arguments.max_steps}
    if run.state.continues or not planned:
        return
    repeats = len(run.stages.seeds or [None])
    steps = repeats * sum(arguments.max_steps for arguments in planned.values())
    tokens = sum(
        _cost(name, arguments) * arguments.max_steps * (arguments.tokens_per_update or 0)
        for name, arguments in planned.items()
    )
    tokens *= repeats / run.arguments.world_size
    last = fitted_to_device(run.with_precision([*planned.values()][-1]), pair)
    dtype = {"bf16": torch.bfloat16, "fp16": torch.float16}.get(last.mixed_precision)
    seconds = _OVERHEAD * tokens * seconds_per_token(run, pair.with_language_models([]), last, dtype)
    logger.info(
        f"Expect {steps:,} steps of training, in about "
        f"{tqdm.format_interval(seconds)} {'hours' if seconds >= 3600 else 'minutes'}. Validation and the final scores "
        "come on top. --budget scales the default steps."
    )


def _cost(name: str, planned: DualTrainingArguments) -> float:
    if name.startswith("lm-"):
        return _LM_COST
    return (_R_DROP_COST if planned.r_drop else 1) * (_SEMI_COST if getattr(planned, "real_share", 1) < 1 else 1)


def seconds_per_token(run: Run, model: DualModel, arguments: DualTrainingArguments, dtype: torch.dtype | None) -> float:
    """Under the mixed precision `dtype`. The weights, their gradients and the random numbers stay as they were."""
    examples = [example for example in model.encode(mixing.sample(run.corpora.train)) if example]
    if not examples:
        return 0
    model.use_fast_paths(arguments.fast_paths)
    if arguments.fast_paths:
        reuse_freed_memory(model.device)  # as training will
    lengths = [max(map(len, example[:4])) for example in examples]
    # Training may keep fewer activations than this does, so a run that saves memory gets a small batch.
    tokens = min(arguments.batch_tokens, 256 if arguments.activation_checkpointing else 8192)
    rows = (batches := token_batches(lengths, tokens, arguments.per_device_train_batch_size))[len(batches) // 2]
    inputs, times = send_to_device(model.collate([examples[row] for row in rows]), model.device), list[float]()
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    mixed = torch.autocast(model.device.type, dtype, enabled=dtype is not None)
    own_numbers = torch.random.fork_rng([model.device] * (model.device.type == "cuda"))
    with evaluating(model), torch.enable_grad(), own_numbers, fixed_shapes(model, arguments):
        model.train()
        while len(times) < 2 or (len(times) < 5 and sum(times) < 1):  # the first pass is slow
            started = time.perf_counter()
            with mixed:
                output = model(**with_sampled_vocabulary(inputs, model, arguments))
                loss = torch.cat([scores.log_p for scores in output.values()]).sum()
            torch.autograd.grad(loss, weights, allow_unused=True)
            loss.item()  # which waits for a GPU
            times.append(time.perf_counter() - started)
    return min(times) / (len(rows) * lengths[rows[-1]])

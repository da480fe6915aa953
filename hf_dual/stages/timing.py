"""How long a plan takes on this machine, from the time of one trial batch.

The costs below were fitted to runs on two cores, and one on a GPU.
Those without a unit are multiples of the trial's two passes.
"""

import math
import time
from statistics import median
from typing import NamedTuple

import torch
from accelerate.utils import send_to_device

from hf_dual.data import mixing
from hf_dual.data.batching import token_batches
from hf_dual.dual_model.model import DualModel
from hf_dual.evaluation.tuning import MOST_SENTENCES
from hf_dual.models.engine import evaluating
from hf_dual.phrases.corpus import MOST_ALIGNED_WORDS, MOST_NGRAM_SENTENCES, MOST_PAIRS, MOST_SYNTHETIC_WORDS
from hf_dual.plan.merging import CONTROLS
from hf_dual.plan.plan import Plan
from hf_dual.runtime.memory import reuse_freed_memory
from hf_dual.stages.corpora import Corpora
from hf_dual.training.arguments import DualTrainingArguments
from hf_dual.training.batch_size import fitted_to_device
from hf_dual.training.fixed_shapes import fixed_shapes
from hf_dual.training.sampled_softmax import with_sampled_vocabulary

_TOKENS_PER_WORD = 1.5
_STEP_COST = 1.25  # with the optimiser and the batcher
_VALIDATION_COST = 2.5  # of a greedy search and of the loss
_LM_SHARE, _SEMI_SHARE, _R_DROP_EXTRA = 0.3, 1.5, 0.7  # against a plain step
_SEARCH_COST, _RERANKING_COST = 0.6, 1.9  # for each beam; the second is of tuning, or of the rows with dual inference
_GPU_STEP_SECONDS = 0.017  # of the host, which the optimiser and the trainer keep busy
_SCORING_SECONDS = 0.02  # of plain Python, for a scored sentence pair
_SYNTHETIC_SECONDS = 1.6e-4  # of one core, for a token that a table translates and learns from
_LINK_SECONDS = 2.8e-6  # of one core, as are the next ones: for two tokens of a sentence pair that may be aligned
_PHRASE_SECONDS, _WORD_SECONDS = 5e-5, 1.3e-5  # for a token whose phrases are extracted, and one that is only counted


class Speed(NamedTuple):
    """The seconds that a trial took for each token: in the precision of training, and in that of decoding."""

    training: float
    decoding: float


def measure_speed(model: DualModel, corpora: Corpora, arguments: DualTrainingArguments, in_bf16: bool) -> Speed:
    arguments, model = fitted_to_device(arguments, model), model.with_language_models([])
    dtype = (
        torch.bfloat16 if in_bf16 else {"bf16": torch.bfloat16, "fp16": torch.float16}.get(arguments.mixed_precision)
    )
    training = _seconds_per_token(model, corpora, arguments, dtype)
    is_other = dtype and model.device.type == "cpu"
    return Speed(training, _seconds_per_token(model, corpora, arguments, None) if is_other else training)


def step_seconds(plan: Plan, planned: DualTrainingArguments, speed: Speed, share: float = 1) -> float:
    """Of a step on real sentence pairs, or of one that takes a `share` of its work."""
    statistics = plan.defaults.statistics
    work = share * (1 + _R_DROP_EXTRA * bool(planned.r_drop) * planned.r_drop_share) * (planned.tokens_per_update or 0)
    return _STEP_COST * work * speed.training / statistics.processes + statistics.is_on_gpu * _GPU_STEP_SECONDS


def stage_seconds(plan: Plan, speed: Speed) -> dict[str, float]:
    seconds = {}
    for name, own in plan.stages.items():
        share = _LM_SHARE if name.startswith("lm-") else _SEMI_SHARE if getattr(own, "real_share", 1) < 1 else 1
        seconds[name] = _repeats(plan, name) * own.max_steps * step_seconds(plan, own, speed, share)
    return seconds


def training_seconds(plan: Plan, speed: Speed) -> float:
    return sum(stage_seconds(plan, speed).values())


def other_seconds(plan: Plan, corpora: Corpora, speed: Speed) -> float:
    validation = sum(validation_seconds(plan, corpora, speed).values())
    return _preparation_seconds(plan) + validation + scoring_seconds(plan, corpora, speed)


def validation_seconds(plan: Plan, corpora: Corpora, speed: Speed) -> dict[str, float]:
    """Of the evaluations during each stage that has any. One of them is at its start."""
    statistics, seconds = plan.defaults.statistics, {}
    for name, own in plan.stages.items():
        if own.max_steps and own.eval_strategy != "no":
            sentences = min(len(corpora.validation), own.validation_sentences or math.inf)
            each = _VALIDATION_COST * sentences * _length(plan) * speed.decoding / statistics.processes
            interval = own.eval_steps or own.max_steps  # which below 1 is a share of the steps
            count = math.ceil((own.max_steps if interval >= 1 else 1) / interval)
            seconds[name] = _repeats(plan, name) * (1 + count) * each
    return seconds


def scoring_seconds(plan: Plan, corpora: Corpora, speed: Speed) -> float:
    """Of tuning and the final scores."""
    statistics, scored = plan.defaults.statistics, len(corpora.test or corpora.validation)
    tuned = min(MOST_SENTENCES, len(corpora.validation))
    models = sum(not name.startswith(("lm-", "warm_start")) for name in plan.stages) + plan.scores_warm_start
    cost = (plan.model.num_beams or 12) * _length(plan) * speed.decoding
    each = cost * (_SEARCH_COST + _RERANKING_COST) + _SCORING_SECONDS
    whole, plain = (1 + len(plan.recipe.control_parts)) * (tuned + scored), (models - 1) * scored
    return (whole * each + plain * cost * _SEARCH_COST) / statistics.processes


def _repeats(plan: Plan, stage: str) -> int:
    """A main stage is trained again for the control of each part of the method."""
    return 1 + len(plan.recipe.control_parts) * (stage in CONTROLS.values())


def _length(plan: Plan) -> float:
    """The mean tokens of a sentence pair's longer side."""
    train = plan.defaults.statistics.train
    return train.tokens / max(1, train.rows)


def _preparation_seconds(plan: Plan) -> float:
    """Of the word alignment, the lexicons and the phrase tables."""
    statistics, length = plan.defaults.statistics, _length(plan)
    aligned = min(length * min(MOST_PAIRS, statistics.pairs), _TOKENS_PER_WORD * MOST_ALIGNED_WORDS)
    read = sum(tokens * min(1, MOST_NGRAM_SENTENCES / max(1, rows)) for rows, tokens in statistics.monolingual)
    main = plan.dual or plan.monolingual
    preparation = {
        "alignment": (plan.recipe.phrase_table or main.hint_share or main.phrase_share)
        and _LINK_SECONDS * length * aligned,
        "word counts": main.hint_share and _WORD_SECONDS * statistics.train.tokens,
        "phrases": plan.recipe.phrase_table and _PHRASE_SECONDS * aligned,
        "n-grams": plan.recipe.phrase_table and _PHRASE_SECONDS * read,
    }
    if plan.recipe.phrase_table and plan.monolingual:
        most = _TOKENS_PER_WORD * MOST_SYNTHETIC_WORDS
        tokens = [min(text.tokens, most) for text in statistics.monolingual]
        preparation["back-translation"] = sum(
            _SYNTHETIC_SECONDS * own + _PHRASE_SECONDS * aligned / 2 for own in tokens
        )
    cores = min(torch.get_num_threads(), 4) ** 0.7  # not all of that work is shared
    return sum(filter(None, preparation.values())) / cores


def _seconds_per_token(
    model: DualModel, corpora: Corpora, arguments: DualTrainingArguments, dtype: torch.dtype | None
) -> float:
    """Under the mixed precision `dtype`. The weights, their gradients and the random numbers stay as they were."""
    examples = [example for example in model.encode(mixing.sample(corpora.train)) if example]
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
        while len(times) < 2 or (len(times) < 9 and sum(times) < 2):  # the first pass is slow
            started = time.perf_counter()
            with mixed:
                output = model(**with_sampled_vocabulary(inputs, model, arguments))
                loss = torch.cat([scores.log_p for scores in output.values()]).sum()
            torch.autograd.grad(loss, weights, allow_unused=True)
            loss.item()  # which waits for a GPU
            times.append(time.perf_counter() - started)
    return median(times[1:]) / (len(rows) * lengths[rows[-1]])

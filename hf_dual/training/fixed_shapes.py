"""When a pair trains in fixed shapes: on a GPU, and wherever it is to be compiled."""

from collections.abc import Iterator
from contextlib import contextmanager

from hf_dual.models.backbones import is_stock_marian
from hf_dual.models.pair import DualModel
from hf_dual.models.tuned.packing import PackedStep
from hf_dual.training.arguments import DualTrainingArguments


def compiles_itself(pair: DualModel, args: DualTrainingArguments) -> bool:
    """Whether `torch_compile` is for the packed step. Any other pair is left to accelerate."""
    is_plain = args.fast_paths and not (args.is_sharded or args.activation_checkpointing)
    return args.torch_compile and is_plain and all(is_stock_marian(one.model) for one in pair.directions)


@contextmanager
def fixed_shapes(pair: DualModel, args: DualTrainingArguments) -> Iterator[None]:
    compiling = {"backend": args.torch_compile_backend, "mode": args.torch_compile_mode}
    compiles = compiles_itself(pair, args)
    if compiles or (args.device.type == "cuda" and args.fast_paths and not (args.is_sharded or args.torch_compile)):
        pair.packed_step = PackedStep(pair.directions, args.max_tokens_per_batch, compiling if compiles else None)
    try:
        yield
    finally:
        pair.packed_step = None

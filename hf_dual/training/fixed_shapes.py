"""On a GPU, two Marians train in fixed shapes, unless accelerate compiles or shards them."""

from collections.abc import Iterator
from contextlib import contextmanager

from hf_dual.dual_model.model import DualModel
from hf_dual.models.fast.packing import PackedStep
from hf_dual.training.arguments import DualTrainingArguments


@contextmanager
def fixed_shapes(model: DualModel, args: DualTrainingArguments) -> Iterator[None]:
    if args.device.type == "cuda" and args.fast_paths and not (args.is_sharded or args.torch_compile):
        model.packed_step = PackedStep(model.directions, args.batch_tokens * (2 if args.r_drop else 1))
    try:
        yield
    finally:
        model.packed_step = None

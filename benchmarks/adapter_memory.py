"""Peak memory while both directions of one checkpoint train: with two LoRA adapters, and with all its weights.

    python benchmarks/adapter_memory.py MODEL --train DATA [--max_tokens_per_batch 500]

Each runs in a process of its own. The figure is the whole process's on a CPU, and torch's reserved memory on a GPU.
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
from collections.abc import Sequence

import torch
from peft import LoraConfig

from hf_dual import DualModel, DualSeq2SeqTrainer, DualTrainingArguments
from hf_dual.console import command


def peak_bytes(flags: argparse.Namespace, has_adapters: bool) -> int:
    config = LoraConfig(r=16, target_modules="all-linear") if has_adapters else None
    pair = DualModel.from_model(
        flags.model, source_lang=flags.source_lang, target_lang=flags.target_lang, peft_config=config
    )
    with tempfile.TemporaryDirectory() as folder:
        args = DualTrainingArguments(
            folder, max_steps=2, max_tokens_per_batch=flags.max_tokens_per_batch, save_strategy="no"
        )
        args.lambda_xy = args.lambda_yx = 0.01 if pair.lms else 0.0
        DualSeq2SeqTrainer(pair, args, train_dataset=flags.train).train()
    resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return torch.cuda.max_memory_reserved() if torch.cuda.is_available() else resident


@command
def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--train", required=True)
    for name, default in {"source_lang": "en", "target_lang": "de", "max_tokens_per_batch": 500}.items():
        parser.add_argument(f"--{name}", type=type(default), default=default)
    flags = parser.parse_args(argv)
    for name, has_adapters in (("LoRA", True), ("all weights", False)):
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            print(f"{name}: {pool.apply(peak_bytes, (flags, has_adapters)) / 2**20:,.0f} MiB")


if __name__ == "__main__":
    main()

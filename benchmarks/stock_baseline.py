"""What two stock `Seq2SeqTrainer` runs make of a corpus in a given time, saved as a pair for `hf-dual evaluate`.

    python benchmarks/stock_baseline.py --train DATA --minutes 20 --output_dir DIR

Each direction gets half of the time, all of it for training steps. It has what a careful user would give it: the tiny
Marian, a small vocabulary, batches grouped by length, fused AdamW, label smoothing, warm-up and decay to zero.
"""

import argparse
import copy
import sys
import tempfile
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import Any

from transformers import DataCollatorForSeq2Seq, Seq2SeqTrainer, Seq2SeqTrainingArguments, set_seed

from hf_dual import DualModel
from hf_dual.console import command
from hf_dual.data.corpus import open_corpus
from hf_dual.data.filters import RowFilter
from hf_dual.data.loading import training_rows
from hf_dual.data.mixing import shuffled
from hf_dual.data.request import Request
from hf_dual.models.tokenizer import train_tokenizer
from hf_dual.stages.presets import PRESETS

TINY, TRIAL_STEPS = PRESETS["tiny"], 100


def train(model: Any, tokenizer: Any, rows: list[Any], steps: int, flags: argparse.Namespace) -> float:
    """Gives the seconds of one step."""
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(sys.stderr):
        args = Seq2SeqTrainingArguments(
            folder,
            max_steps=steps,
            per_device_train_batch_size=flags.batch_size,
            train_sampling_strategy="group_by_length",
            optim="adamw_torch_fused",
            learning_rate=TINY.marian_learning_rate,
            adam_beta2=0.98,
            weight_decay=0.1,
            warmup_steps=steps // 10,
            label_smoothing_factor=0.1,
            save_strategy="no",
            seed=flags.seed,
        )
        trainer = Seq2SeqTrainer(model, args, DataCollatorForSeq2Seq(tokenizer, model), rows)
        return trainer.train().metrics["train_runtime"] / steps


@command
def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--train", required=True)
    parser.add_argument("--minutes", type=float, required=True, help="For both directions together.")
    parser.add_argument("--output_dir", required=True)
    defaults = {"source_lang": "en", "target_lang": "de", "vocab_size": 1600, "batch_size": 48, "dropout": 0.2}
    for name, default in (defaults | {"seed": 42}).items():
        parser.add_argument(f"--{name}", type=type(default), default=default)
    flags = parser.parse_args(argv)
    corpus = open_corpus(flags.train, Request((flags.source_lang, flags.target_lang)))
    pairs = list(shuffled(training_rows(corpus, RowFilter(50, 3.0), streaming=False), "stock"))
    tokenizer, models = train_tokenizer((sentence for pair in pairs for sentence in pair), flags.vocab_size), []
    for oriented in (pairs, [pair[::-1] for pair in pairs]):
        set_seed(flags.seed)
        model = TINY.marian.build(tokenizer, flags.dropout)
        # The stock label smoothing would count the column of `<pad>`, to which this model gives no probability.
        model.final_logits_bias.zero_()
        rows = [tokenizer(source, text_target=target) for source, target in oriented]
        steps = round(30 * flags.minutes / train(copy.deepcopy(model), tokenizer, rows, TRIAL_STEPS, flags))
        print(f"{steps:,} steps in {steps * train(model, tokenizer, rows, steps, flags) / 60:.1f} minutes")
        models.append((model, tokenizer))
    pair = DualModel.from_models(models[0], models[1], source_lang=flags.source_lang, target_lang=flags.target_lang)
    pair.save_pretrained(flags.output_dir)


if __name__ == "__main__":
    main()

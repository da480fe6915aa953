"""What two stock `Seq2SeqTrainer` runs make of a corpus in a given time, saved as a dual model for `hf-dual evaluate`.

    python benchmarks/stock_baseline.py --train DATA --minutes 20 --output_dir DIR

Each direction gets half of the processor time, all of it for training steps, or else `--steps` of them. It has
what a careful user would give it: the tiny Marian, a small vocabulary, batches grouped by length, fused AdamW,
label smoothing, warm-up and decay to zero.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from typing import Any

import torch
from transformers import DataCollatorForSeq2Seq, Seq2SeqTrainer, Seq2SeqTrainingArguments, TrainerCallback, set_seed

from hf_dual import DualModel
from hf_dual.data.corpus import open_corpus
from hf_dual.data.filters import RowFilter
from hf_dual.data.loading import training_rows
from hf_dual.data.mixing import shuffled
from hf_dual.data.request import Request, SentencePair
from hf_dual.models.tokenizer import train_tokenizer
from hf_dual.plan.presets import PRESETS
from hf_dual.runtime.console import command

# With a rate of 0.002 after a warm-up of 200 steps, this post-norm model learns to ignore its source.
DEFAULTS = {"vocab_size": 1600, "batch_size": 48, "dropout": 0.2, "learning_rate": 1.5e-3, "seed": 42}
# Of every contender, here and in time_to_bleu.py. Each ends its training by a callback.
SHARED_ARGUMENTS: dict[str, Any] = {
    "max_steps": 10**6,
    "adam_beta2": 0.98,
    "weight_decay": 0.1,
    "label_smoothing_factor": 0.1,
    "save_strategy": "no",
    "disable_tqdm": True,
}
_WARM_UP_SHARE = 0.25


def parser_of(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--train", metavar="DATA", required=True)
    for name, default in ({"source_lang": "en", "target_lang": "de"} | DEFAULTS).items():
        parser.add_argument(f"--{name}", type=type(default), default=default, help=f"By default {default}.")
    return parser


def read(flags: argparse.Namespace) -> tuple[list[SentencePair], Any]:
    """The training pairs, and a tokenizer for them."""
    corpus = open_corpus(flags.train, Request((flags.source_lang, flags.target_lang)))
    pairs = list(shuffled(training_rows(corpus, RowFilter(50, 3.0), streaming=False), "stock"))
    return pairs, train_tokenizer((sentence for pair in pairs for sentence in pair), flags.vocab_size)


def train_stock(
    flags: argparse.Namespace,
    pairs: list[SentencePair],
    tokenizer: Any,
    rate: Callable[[int], float],
    ending: TrainerCallback,
) -> Any:
    """One direction's model. `rate` gives each step's share of the learning rate, and `ending` stops the training."""
    set_seed(flags.seed)
    torch.backends.cuda.enable_cudnn_sdp(False)  # which would be planned anew for each shape
    model = PRESETS["tiny"].marian.build(tokenizer, flags.dropout)
    model.final_logits_bias.zero_()  # the stock label smoothing counts `<pad>`, so that must have some probability
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(sys.stderr):
        args = Seq2SeqTrainingArguments(
            folder,
            per_device_train_batch_size=flags.batch_size,
            train_sampling_strategy="group_by_length",
            optim="adamw_torch_fused",
            learning_rate=flags.learning_rate,
            seed=flags.seed,
            **SHARED_ARGUMENTS,
        )
        rows = [tokenizer(source, text_target=target) for source, target in pairs]
        trainer = Seq2SeqTrainer(model, args, DataCollatorForSeq2Seq(tokenizer, model), rows, callbacks=[ending])
        trainer.lr_scheduler = torch.optim.lr_scheduler.LambdaLR(trainer.create_optimizer(), rate)
        trainer.train()
    return model


class Deadline(TrainerCallback):
    """A schedule that follows the processor time or the steps, and the end of the training when they are spent."""

    def __init__(self, minutes: float | None, steps: int) -> None:
        self.minutes, self.steps, self.started, self.done = minutes, steps, time.process_time(), 0

    def spent(self) -> float:
        return (time.process_time() - self.started) / (60 * self.minutes) if self.minutes else self.done / self.steps

    def rate(self, step: int) -> float:
        return max(0, min(self.spent() / _WARM_UP_SHARE, (1 - self.spent()) / (1 - _WARM_UP_SHARE)))

    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self.done += 1
        control.should_training_stop = self.spent() >= 1


@command
def main(argv: Sequence[str] | None = None) -> None:
    parser = parser_of(__doc__)
    length = parser.add_mutually_exclusive_group(required=True)
    length.add_argument("--minutes", type=float, help="For both directions together.")
    length.add_argument("--steps", type=int, help="Of each direction.")
    parser.add_argument("--output_dir", required=True)
    flags = parser.parse_args(argv)
    (pairs, tokenizer), models = read(flags), []
    for oriented in (pairs, [(y, x) for x, y in pairs]):
        deadline = Deadline(flags.minutes and flags.minutes / 2, flags.steps)
        models.append((train_stock(flags, oriented, tokenizer, deadline.rate, deadline), tokenizer))
    model = DualModel.from_models(models[0], models[1], source_lang=flags.source_lang, target_lang=flags.target_lang)
    model.save_pretrained(flags.output_dir)


if __name__ == "__main__":
    main()

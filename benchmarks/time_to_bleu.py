"""How long it takes until both directions reach a validation BLEU: here, and with stock trainers.

    python benchmarks/time_to_bleu.py --train DATA --validation DATA --bleu 15

All train tiny models of one size, with one vocabulary, at a rate that warms up and then stays. Ours has the optimiser
and the phrases of its recipe for a small corpus, but no hints, since the stock models cannot decode with those.
Greedy search is scored every 100 steps, which is not timed. The two stock runs are added up.
"""

import math
import sys
import tempfile
import time
from argparse import Namespace
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from typing import Any

from stock_baseline import SHARED_ARGUMENTS, parser_of, read, train_stock
from transformers import TrainerCallback, set_seed

from hf_dual import DualModel, DualSeq2SeqTrainer, DualTrainingArguments
from hf_dual.data.corpus import open_corpus
from hf_dual.data.loading import evaluation_pairs
from hf_dual.data.request import Request, SentencePair
from hf_dual.evaluation.metrics import BLEU, Output
from hf_dual.models.direction import Direction
from hf_dual.plan.presets import MUON_RATE_FACTOR, PRESETS
from hf_dual.runtime.console import command

_INTERVAL, _WARM_UP, _MUON_WARM_UP = 100, 400, 100  # steps
_TINY, _PHRASE_SHARE, _DROPOUT = PRESETS["tiny"], 0.9, 0.1


class Goal(TrainerCallback):
    """Ends a training once `bleu(model)` is high enough, or its time is up."""

    def __init__(self, flags: Namespace, bleu: Callable[[Any], float]) -> None:
        self.flags, self.bleu, self.seconds, self.started = flags, bleu, 0.0, time.perf_counter()

    def is_settled(self, translator: Any) -> bool:
        score = self.bleu(translator)
        print(f"{self.seconds:.0f} s: {score:.2f} BLEU", file=sys.stderr)
        if score < self.flags.bleu and self.seconds > 60 * self.flags.minutes:
            self.seconds = math.inf
        return score >= self.flags.bleu or self.seconds == math.inf

    def on_step_end(self, args: Any, state: Any, control: Any, model: Any, **kwargs: Any) -> None:
        if state.global_step % _INTERVAL == 0:
            self.seconds += time.perf_counter() - self.started
            control.should_training_stop = self.is_settled(model)
            self.started = time.perf_counter()


def bleu_of(direction: Direction, pairs: list[SentencePair], lang: str) -> float:
    sources, references = map(list, zip(*pairs, strict=True))
    return BLEU.score(Output(lang, [], references, direction.generate(sources)))


def ours(flags: Namespace, pairs: list[SentencePair], validation: list[SentencePair], tokenizer: Any) -> float:
    set_seed(flags.seed)
    xy, yx = ((_TINY.marian.build(tokenizer, _DROPOUT), tokenizer) for _ in range(2))
    model = DualModel.from_models(xy, yx, source_lang=flags.source_lang, target_lang=flags.target_lang)
    goal = Goal(flags, lambda _: min(bleu_of(d, d.oriented(validation), d.target_lang) for d in model.directions))
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(sys.stderr):
        args = DualTrainingArguments(
            folder,
            lambda_xy=0,
            lambda_yx=0,
            phrase_share=_PHRASE_SHARE,
            muon=True,
            learning_rate=MUON_RATE_FACTOR * _TINY.marian_learning_rate,
            lr_scheduler_type="constant_with_warmup",
            warmup_steps=_MUON_WARM_UP,
            max_tokens_per_batch=_TINY.tokens_per_batch(sum(max(map(len, one)) for one in model.xy.encode(pairs))),
            seed=flags.seed,
            **SHARED_ARGUMENTS,
        )
        DualSeq2SeqTrainer(model, args, train_dataset=pairs, callbacks=[goal]).train()
    return goal.seconds


def stock(
    flags: Namespace, pairs: list[SentencePair], validation: list[SentencePair], tokenizer: Any, lang: str
) -> float:
    goal = Goal(flags, lambda model: bleu_of(Direction(model, tokenizer), validation, lang))
    train_stock(flags, pairs, tokenizer, lambda step: min(1, step / _WARM_UP), goal)
    return goal.seconds


@command
def main(argv: Sequence[str] | None = None) -> None:
    parser = parser_of(__doc__)
    parser.add_argument("--validation", metavar="DATA", required=True)
    parser.add_argument("--bleu", type=float, required=True, help="What each direction must reach.")
    parser.add_argument("--sentences", type=int, default=300, help="Score only the first so many.")
    parser.add_argument("--minutes", type=float, default=30, help="After which one training is given up.")
    flags = parser.parse_args(argv)
    (pairs, tokenizer), languages = read(flags), (flags.source_lang, flags.target_lang)
    validation = evaluation_pairs(open_corpus(flags.validation, Request(languages), "validation"))[: flags.sentences]
    back, back_validation = [[(y, x) for x, y in rows] for rows in (pairs, validation)]

    own = ours(flags, pairs, validation, tokenizer)
    print(f"| | Seconds | Against hf_dual |\n|---|---|---|\n| hf_dual | {own:,.0f} | |", flush=True)
    seconds = stock(flags, pairs, validation, tokenizer, flags.target_lang)
    seconds += stock(flags, back, back_validation, tokenizer, flags.source_lang)
    print(f"| two stock trainers | {seconds:,.0f} | {seconds / own:.1f} |")


if __name__ == "__main__":
    main()

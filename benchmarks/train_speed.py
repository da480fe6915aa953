"""Sentence pairs a second when training both directions: by this trainer, and by two stock ones.

    python benchmarks/train_speed.py --train DATA [--arch gru] [--preset base] [--no-bf16] [--eole PYTHON] [--json]

All train the same new models on the same text, with the same precision and mean number of pairs in an update. Each has
a process of its own, for its peak memory. They take turns of a few steps, so that a machine whose speed drifts treats
them alike. A stock run has its text tokenised beforehand, and the two directions' runs are added up. Our time includes
making and tokenising the new pairs of each epoch. What a stage does only once, such as aligning words, is given apart.
On a CPU the default scores a sample of the vocabulary, and all others the whole of it.
"""

import argparse
import json
import math
import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from itertools import islice
from multiprocessing.connection import Connection
from pathlib import Path
from statistics import fmean
from typing import Any

import psutil
import torch
from eole_peer import Eole
from transformers import DataCollatorForSeq2Seq, Seq2SeqTrainer, Seq2SeqTrainingArguments, TrainerCallback

from hf_dual import DualModel, DualSeq2SeqTrainer, DualTrainingArguments
from hf_dual.data.batching import POOL_SIZE, token_batches
from hf_dual.data.corpus import open_corpus
from hf_dual.data.filters import RowFilter
from hf_dual.data.loading import training_rows
from hf_dual.data.mixing import shuffled
from hf_dual.data.request import Request, SentencePair
from hf_dual.models.loading import load_tokenizer
from hf_dual.models.tokenizer import train_tokenizer
from hf_dual.plan import presets
from hf_dual.plan.defaults import method_from_scratch
from hf_dual.runtime.console import command
from hf_dual.runtime.hardware import computes_in_bf16

# A stock length-grouped sampler sorts 50 batches at a time, so only a multiple of 50 steps is a fair sample.
GROUP = 50
DROPOUT = 0.0  # for all, as in the default plan of a corpus of some size
GPU_FACTOR = 15  # of our steps on a GPU, so that they go through several pools
CONTENDERS = {
    "default": "phrases and hints, the default",
    "whole": "the same on the whole vocabulary",
    "dsl": "DSL",
    "dsl_streamed": "DSL, LMs run in every step",
    "lambda_0": "λ = 0",
    "stock": "two stock trainers",
    "stock_grouped": "two stock trainers, grouped by length",
}


@dataclass(frozen=True)
class Setup:
    flags: argparse.Namespace
    pairs: list[SentencePair]
    folder: Path
    rows: int = 0  # the mean number of pairs in an update
    tokens: int = 0  # of both sides of all pairs
    distinct: float = 0  # the mean number of different tokens in an update

    @property
    def preset(self) -> presets.Preset:
        return presets.PRESETS[self.flags.preset]

    @property
    def size(self) -> Any:
        return getattr(self.preset, self.flags.arch)

    @property
    def recipe(self) -> presets.Method:
        return method_from_scratch(self.tokens / 2)

    def vocabulary_share(self, name: str) -> float:
        is_sampled = name == "default" and not (torch.cuda.is_available() or self.flags.compile)
        return self.recipe.vocabulary_share if is_sampled else 1

    def new_model(self) -> DualModel:
        """The LMs are untrained, which costs the same."""
        torch.manual_seed(0)
        tokenizer = load_tokenizer(self.folder)
        sizes = self.size, self.size, self.preset.lm, self.preset.lm
        xy, yx, x, y = ((size.build(tokenizer, DROPOUT), tokenizer) for size in sizes)
        yx[0].load_state_dict(xy[0].state_dict())  # so that they can be tied
        languages = {"source_lang": self.flags.source_lang, "target_lang": self.flags.target_lang}
        return DualModel.from_models(xy, yx, source_lm=x, target_lm=y, **languages)

    def arguments(self, name: str) -> dict[str, Any]:
        """Those that all contenders share."""
        return {
            "output_dir": str(self.folder / name),
            "max_steps": 10**6,
            "optim": "adamw_torch_fused",
            "learning_rate": 1e-4,
            "label_smoothing_factor": 0.1,
            "weight_decay": 0.1,
            "bf16": self.flags.bf16,
            "use_cpu": not torch.cuda.is_available(),
            "logging_strategy": "no",
            "save_strategy": "no",
            "disable_tqdm": True,
        }


class Clock(TrainerCallback):
    """After the warm-up it trains only when told to, and reports the seconds and the tokens of each turn."""

    def __init__(self, line: Connection, setup: Setup) -> None:
        self.line, self.until, self.setup = line, setup.flags.warm_up_steps, setup
        self.started, self.tokens = 0.0, 0
        self.batches: list[int] = []  # the tokens of each that was made; a stock loader works one ahead
        self.once, self.preparation = 0.0, 0.0  # seconds, before the training and before each epoch

    def wait(self) -> None:
        self.line.send(None)
        self.line.recv()
        self.started = time.perf_counter()

    def on_train_begin(self, *args: Any, **kwargs: Any) -> None:
        self.once, self.started = time.perf_counter() - self.started, time.perf_counter()

    def on_step_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if not state.global_step and args.device.type == "cpu":  # beside a GPU, workers do that during the turns
            self.preparation = time.perf_counter() - self.started

    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self.tokens += self.batches[state.global_step - 1]
        if state.global_step == self.until:
            if on_gpu := args.device.type == "cuda":
                torch.cuda.synchronize()
            resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
            memory = torch.cuda.max_memory_reserved() if on_gpu else resident
            seconds = time.perf_counter() - self.started + self.preparation * self.tokens / self.setup.tokens
            self.line.send((seconds, self.tokens, memory, self.once))
            self.until += (steps := self.line.recv())
            control.should_training_stop = not steps
            self.started, self.tokens = time.perf_counter(), 0


def dual_trainer(setup: Setup, name: str, model: DualModel) -> Any:
    weight = 0.01 * name.startswith("dsl")
    own: dict[str, Any] = dict.fromkeys(("lambda_xy", "lambda_yx"), weight)
    if name in ("default", "whole"):
        settings: tuple[str, ...] = "phrase_share", "muon"
        if setup.flags.arch == "marian":
            settings += "chain_share", "hint_share", "copy_attention", "tie_directions"
        own |= {setting: getattr(setup.recipe, setting) for setting in settings}
    own |= {"torch_compile": setup.flags.compile, "vocabulary_share": setup.vocabulary_share(name)}
    args = DualTrainingArguments(max_tokens_per_batch=setup.preset.max_tokens_per_batch, **setup.arguments(name) | own)
    trainer: Any = DualSeq2SeqTrainer(
        model if weight else model.with_language_models([]), args, train_dataset=setup.pairs
    )
    if name == "dsl_streamed":
        trainer.real_steps = lambda: 0  # as if no sentence pair came twice
    return trainer


def train(setup: Setup, name: str, side: int, line: Connection) -> None:
    model, clock = setup.new_model(), Clock(line, setup)
    torch.backends.cuda.enable_cudnn_sdp(False)  # its planning for each new shape would slow the stock runs alone

    def counted(collate: Any) -> Any:
        def collate_and_count(examples: list[Any]) -> Any:
            sides = [(e["input_ids"], e["labels"]) if isinstance(e, dict) else e[:2] for e in examples]
            clock.batches.append(sum(len(x) + len(y) for x, y in sides))
            return collate(examples)

        return collate_and_count

    clock.wait()
    if name.startswith("stock"):
        direction = model.scorers[side]
        examples = direction.encode([row[::-1] if side else row for row in setup.pairs])
        sampling = "group_by_length" if name == "stock_grouped" else "random"
        trainer: Any = Seq2SeqTrainer(
            direction.model,
            Seq2SeqTrainingArguments(
                per_device_train_batch_size=setup.rows,
                train_sampling_strategy=sampling,
                **setup.arguments(f"{name}-{side}"),
            ),
            counted(DataCollatorForSeq2Seq(direction.tokenizer, direction.model)),
            [{"input_ids": source, "labels": target} for source, target in examples],
        )
    else:
        trainer = dual_trainer(setup, name, model)
        trainer.collate = counted(trainer.collate)
    del model
    trainer.add_callback(clock)
    with redirect_stdout(sys.stderr):
        trainer.train()


def race(setup: Setup, names: list[str]) -> Iterator[tuple[str, float, int, float]]:
    """Each contender's tokens of both sides a second, its peak memory in bytes, and its seconds before the start."""
    context, lines, flags = multiprocessing.get_context("spawn"), {}, setup.flags
    processes = {}
    for name in names:
        for side in range(2 if name.startswith("stock") else 1):
            lines[name, side], theirs = context.Pipe()
            (process := context.Process(target=train, args=(setup, name, side, theirs))).start()
            processes[name, side] = psutil.Process(process.pid)
            theirs.close()
    for line in lines.values():
        line.recv()

    def take_turn(run: tuple[str, int], steps: int | None) -> Any:
        """Its workers rest while the others have theirs."""
        for worker in processes[run].children():
            worker.resume()
        lines[run].send(steps)
        figures = lines[run].recv() if steps != 0 else None
        for worker in processes[run].children() if steps != 0 else ():
            worker.suspend()
        return figures

    for run in lines:
        take_turn(run, None)
    turns: dict[tuple[str, int], list[Any]] = {run: [] for run in lines}
    turn = math.gcd(flags.steps, max(1, flags.steps // 10))
    for number in range(flags.steps // turn):
        for run in list(lines)[:: -1 if number % 2 else 1]:
            is_quick = torch.cuda.is_available() and not run[0].startswith("stock")
            turns[run].append(take_turn(run, turn * GPU_FACTOR if is_quick else turn))
    for run in lines:
        take_turn(run, 0)
    for child in multiprocessing.active_children():
        child.join()
    for name in names:
        own = [list(zip(*turns[run], strict=True)) for run in turns if run[0] == name]
        speed = 1 / sum(sum(seconds) / sum(tokens) for seconds, tokens, *_ in own)
        yield name, speed, max(memory[-1] for *_, memory, _ in own), sum(once[0] for *_, once in own)


def peak_flops(bf16: bool) -> float:
    """The best of several large matrix products. On a CPU, oneDNN competes with MKL, which is slow on some."""
    device, size = ("cuda", 8192) if torch.cuda.is_available() else ("cpu", 2048)
    matrix, times = torch.randn(size, size, device=device, dtype=torch.bfloat16 if bf16 else torch.float32), []
    products: list[Any] = [torch.nn.functional.linear]
    if device == "cpu" and torch.backends.mkldnn.is_available():
        products.append(lambda x, weight: torch.ops.mkldnn._linear_pointwise(x, weight, None, "none", [], ""))
    for product in products * 10:
        started = time.perf_counter()
        product(matrix, matrix)[0, 0].item()
        times.append(time.perf_counter() - started)
    return 2 * size**3 / min(times)


def weights_per_token(model: Any) -> int:
    """The multiplications of one source token and one target token by weight matrices; the output layer is one."""
    matrices = {name: p.numel() for name, p in model.named_parameters() if p.dim() == 2 and p.requires_grad}
    return sum(size for name, size in matrices.items() if not name.startswith(("encoder.embed", "decoder.initial")))


def prepare(flags: argparse.Namespace, folder: Path) -> tuple[Setup, list[Any]]:
    """With the ids of each sentence pair."""
    languages = flags.source_lang, flags.target_lang
    corpus = open_corpus(flags.train, Request(languages), "train", streaming=True)
    pairs = list(islice(shuffled(training_rows(corpus, RowFilter(50, 3.0), streaming=True), "speed"), POOL_SIZE))
    setup = Setup(flags, pairs, folder)
    usual = setup.preset.vocab_size(sum(len((x + y).encode()) for x, y in pairs), languages)
    wanted = flags.vocab_size or max(usual, setup.recipe.min_vocab_size)
    tokenizer = train_tokenizer((sentence for pair in pairs for sentence in pair), wanted)
    # Too little text for so many tokens still gets an output layer of the full size.
    tokenizer.add_special_tokens({"extra_special_tokens": [f"<{n}>" for n in range(wanted - len(tokenizer))]})
    tokenizer.save_pretrained(folder)
    examples = [example[:2] for example in setup.new_model().encode(pairs) if example]
    batches = token_batches([max(map(len, example)) for example in examples], setup.preset.max_tokens_per_batch)
    tokens = sum(len(x) + len(y) for x, y in examples)
    distinct = fmean(len({token for row in batch for side in examples[row] for token in side}) for batch in batches)
    return Setup(flags, pairs, folder, round(len(examples) / len(batches)), tokens, distinct), examples


def measure(flags: argparse.Namespace, folder: Path) -> dict[str, Any]:
    setup, examples = prepare(flags, folder)
    model, tokens = setup.new_model(), setup.tokens / len(examples)
    speeds = {name: figures for name, *figures in race(setup, flags.only)}
    if flags.eole:
        seconds = 0.0
        for number, oriented in enumerate((examples, [example[::-1] for example in examples])):
            eole = Eole(flags.eole, folder / f"eole-{number}", setup.size, len(model.xy.tokenizer), flags.bf16)
            seconds += sum(len(target) for _, target in oriented) / eole.train(oriented, setup.rows, flags.steps)
        speeds["eole"] = [setup.tokens / seconds, 0, 0]
    peak, weights = peak_flops(flags.bf16), weights_per_token(model.forward_model)
    # The rows of the output layer that a sampled softmax skips do not count as work.
    absent = (len(model.xy.tokenizer) - setup.distinct) * model.forward_model.get_input_embeddings().embedding_dim
    results = {
        name: {
            "pairs_per_second": speed / tokens,
            "peak_memory_mib": round(memory / 2**20) or None,
            "share_of_peak": speed * 6 * (weights - (1 - setup.vocabulary_share(name)) * absent) / peak,
            "seconds_before": once,
            "lead_of_first": speeds[flags.only[0]][0] / speed,
        }
        for name, (speed, memory, once) in speeds.items()
    }
    return {
        "device": torch.cuda.get_device_name() if torch.cuda.is_available() else f"{torch.get_num_threads()} threads",
        "parameters": model.forward_model.num_parameters(only_trainable=True),
        "vocabulary": len(model.xy.tokenizer),
        "pairs_per_update": setup.rows,
        "tokens_per_pair": tokens,
        "peak_gflops": peak / 1e9,
        "results": results,
    }


def read_flags(argv: Sequence[str] | None, description: str | None) -> argparse.Namespace:
    on_gpu = torch.cuda.is_available()
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--train", metavar="DATA", required=True)
    parser.add_argument("--source_lang", default="en")
    parser.add_argument("--target_lang", default="de")
    parser.add_argument("--preset", choices=list(presets.PRESETS), default="tiny")
    parser.add_argument("--arch", choices=["marian", "gru"], help="By default the preset's.")
    parser.add_argument("--vocab_size", type=int, help="By default the recipe's for this text.")
    has_bf16 = computes_in_bf16(torch.device("cuda" if on_gpu else "cpu"))
    parser.add_argument(
        "--bf16", action=argparse.BooleanOptionalAction, default=has_bf16, help="For all; on where the hardware has it."
    )
    parser.add_argument("--steps", type=int, default=GROUP * (2 if on_gpu else 1), help="That are timed.")
    parser.add_argument("--warm_up_steps", type=int, default=20 if on_gpu else 3, help="That come first, untimed.")
    parser.add_argument("--only", nargs="+", choices=list(CONTENDERS), help="Whom to time; by default all.")
    parser.add_argument("--compile", action="store_true", help="Our step, with torch.compile.")
    parser.add_argument("--eole", metavar="PYTHON", help="Of an environment that has Eole; for Marians.")
    parser.add_argument("--json", action="store_true")
    flags = parser.parse_args(argv)
    if min(flags.steps, flags.warm_up_steps) < 1:
        parser.error("--steps and --warm_up_steps must be at least 1")
    flags.arch = flags.arch or presets.PRESETS[flags.preset].default_arch
    flags.only = [name for name in CONTENDERS if not flags.only or name in flags.only]
    return flags


@command
def main(argv: Sequence[str] | None = None) -> None:
    flags = read_flags(argv, __doc__)
    with tempfile.TemporaryDirectory() as folder:
        figures = measure(flags, Path(folder))
    if flags.json:
        print(json.dumps(figures, indent=2))
        return
    print(
        f"{figures['device']}, {figures['peak_gflops']:,.0f} GFLOP/s at peak. Two models of {figures['parameters']:,} "
        f"parameters, {figures['pairs_per_update']} pairs of {figures['tokens_per_pair']:.1f} tokens in an update.\n"
    )
    print("| | Pairs a second | The first against it | Peak memory, MiB | Share of peak | Seconds before |")
    print("|---|---|---|---|---|---|")
    for name, row in figures["results"].items():
        print(
            f"| {CONTENDERS.get(name, 'two Eole runs')} | {row['pairs_per_second']:,.1f} | "
            f"{row['lead_of_first']:.2f} | "
            f"{row['peak_memory_mib'] or ''} | {row['share_of_peak']:.1%} | {row['seconds_before']:.0f} |"
        )


if __name__ == "__main__":
    main()

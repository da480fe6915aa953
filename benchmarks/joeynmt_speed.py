"""The outside toolkit of train_speed.py and time_to_bleu.py: JoeyNMT's own `train` command, on the same token ids.

python3 -m venv joey && joey/bin/pip install torch==2.13.0 joeynmt==2.3.0 importlib_metadata
"""

import re
import subprocess
import tempfile
import time
from argparse import Namespace
from collections.abc import Generator, Sequence
from pathlib import Path
from statistics import harmonic_mean
from typing import Any

import yaml

from hf_dual.data.batching import Example
from hf_dual.errors import InputError
from hf_dual.models.backbones import GruSize, MarianSize

_LOGGING_STEPS = 5
_TRAINING = {
    "optimizer": "adam",
    "learning_rate": 1e-4,
    "learning_rate_min": 0,
    "scheduling": "exponential",
    "label_smoothing": 0.1,
    "clip_grad_norm": 1.0,
    "epochs": 10**6,
    "logging_freq": _LOGGING_STEPS,
    "validation_freq": 10**6,
}


def joeynmt_tokens_per_second(
    python: str, examples: Sequence[Example], size: MarianSize | GruSize, rows: int, steps: int, folder: Path
) -> float:
    """Of both sides, for one run in each direction, by its own log. The first few steps of each are not timed."""
    seconds, training = 0.0, {"batch_size": rows, "updates": steps + _LOGGING_STEPS}
    for number, oriented in enumerate((examples, [example[::-1] for example in examples])):
        command = _command(python, folder / f"joeynmt-{number}", oriented, oriented, _model(size), training)
        done = subprocess.run(command, capture_output=True, text=True)
        speeds = [float(speed) for speed in re.findall(r"Tokens per Sec: +(\d+)", done.stderr)]
        if len(speeds) <= steps // _LOGGING_STEPS:
            raise InputError(f"JoeyNMT did not finish its steps:\n{done.stderr[-2000:]}")
        seconds += sum(len(target) for _, target in oriented) / harmonic_mean(speeds[1:])
    return sum(len(x) + len(y) for x, y in examples) / seconds


def joeynmt_validations(
    flags: Namespace, train: Sequence[Example], dev: Sequence[Example], size: MarianSize, warm_up: int, interval: int
) -> Generator[tuple[float, list[list[int]]], None, None]:
    """Every `interval` steps, the seconds of training so far and the greedy translations of `dev`.

    The model is pre-norm, which bears twice the rate of a post-norm one. JoeyNMT has no constant rate after a warm-up.
    """
    training = {"batch_size": flags.batch_size, "logging_freq": 1, "validation_freq": interval, "print_valid_sents": []}
    training |= {"optimizer": "adamw", "adam_betas": [0.9, 0.98], "weight_decay": 0.1, "random_seed": flags.seed}
    training |= {"scheduling": "warmupinversesquareroot", "learning_rate_warmup": warm_up}
    training["learning_rate"] = 2 * flags.learning_rate
    model = _model(size, flags.dropout, "pre") | {
        "initializer": "xavier_uniform",
        "embed_initializer": "xavier_uniform",
    }
    with tempfile.TemporaryDirectory() as scratch:
        command = _command(flags.joeynmt, folder := Path(scratch, "run"), train, dev, model, training)
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            seconds, last, line = 0.0, None, ""
            try:
                for line in process.stderr or ():
                    if not (found := re.search(r"Step: +(\d+)", line)):
                        continue
                    if (done := int(found[1]) - 1) % interval:
                        seconds += time.perf_counter() - (last or 0)
                    last = time.perf_counter()
                    if done and not done % interval:
                        lines = (folder / "model" / f"{done}.hyps").read_text().splitlines()
                        yield seconds, [[int(word) for word in one.split() if word.isdigit()] for one in lines]
            finally:
                process.kill()
    raise InputError(f"JoeyNMT stopped: {line}")


def _command(
    python: str, folder: Path, train: Sequence[Example], dev: Sequence[Example], model: Any, training: dict[str, Any]
) -> list[str]:
    """Writes a run's files. Its words are the token ids."""
    folder.mkdir()
    for name, examples in {"train": train, "dev": dev}.items():
        for side, lang in enumerate("xy"):
            lines = [" ".join(map(str, example[side][:-1])) + "\n" for example in examples]  # it adds its own EOS
            (folder / f"{name}.{lang}").write_text("".join(lines))
    vocabulary = range(max(token for example in train for ids in example for token in ids) + 1)
    (folder / "vocabulary").write_text("".join(f"{token}\n" for token in vocabulary))
    text = {"level": "word", "lowercase": False, "max_length": 1000, "voc_file": str(folder / "vocabulary")}
    data = {"train": str(folder / "train"), "dev": str(folder / "dev"), "dataset_type": "plain"}
    config = {
        "name": "speed",
        "joeynmt_version": "2.3.0",
        "model_dir": str(folder / "model"),
        "use_cuda": False,
        "data": data | {"src": text | {"lang": "x"}, "trg": text | {"lang": "y"}},
        "testing": {"eval_metrics": ["bleu"], "max_output_length": 60},
        "training": _TRAINING | training,
        "model": model,
    }
    (folder / "joeynmt.yaml").write_text(yaml.safe_dump(config))
    return [python, "-m", "joeynmt", "train", str(folder / "joeynmt.yaml"), "--skip-test"]


def _model(size: MarianSize | GruSize, dropout: float = 0.1, norm: str = "post") -> dict[str, Any]:
    if isinstance(size, GruSize):  # its output layer cannot be tied where the two sizes differ
        half = {"type": "recurrent", "rnn_type": "gru", "hidden_size": size.hidden, "num_layers": 1, "dropout": dropout}
        half["embeddings"] = {"embedding_dim": size.embedding}
        decoder = half | {"attention": "bahdanau", "input_feeding": True, "init_hidden": "bridge"}
        return {"encoder": half | {"bidirectional": True}, "decoder": decoder}
    half = {
        "type": "transformer",
        "num_heads": size.attention_heads,
        "hidden_size": size.d_model,
        "ff_size": size.ffn_dim,
    }
    half |= {"dropout": dropout, "layer_norm": norm, "embeddings": {"embedding_dim": size.d_model, "scale": True}}
    encoder, decoder = half | {"num_layers": size.encoder_layers}, half | {"num_layers": size.decoder_layers}
    return {"tied_embeddings": True, "tied_softmax": True, "encoder": encoder, "decoder": decoder}

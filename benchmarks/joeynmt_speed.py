"""The outside toolkit of train_speed.py: JoeyNMT's own `train` command, on the same token ids, timed by its own log.

python3 -m venv joey && joey/bin/pip install torch==2.13.0 joeynmt==2.3.0 importlib_metadata
"""

import re
import subprocess
from collections.abc import Sequence
from pathlib import Path
from statistics import harmonic_mean
from typing import Any

import yaml

from hf_dual.data.batching import Example
from hf_dual.errors import InputError
from hf_dual.models.backbones import GruSize, MarianSize

_LOGGING_STEPS = 5


def joeynmt_tokens_per_second(
    python: str, examples: Sequence[Example], size: MarianSize | GruSize, rows: int, steps: int, folder: Path
) -> float:
    """Of both sides, for one run in each direction. The first few steps of each are not timed."""
    for side, lang in enumerate("xy"):
        lines = [" ".join(map(str, example[side][:-1])) + "\n" for example in examples]  # it adds its own EOS
        (folder / f"train.{lang}").write_text("".join(lines))
    vocabulary = range(max(token for example in examples for ids in example for token in ids))
    (folder / "vocabulary").write_text("".join(f"{token}\n" for token in vocabulary))
    tokens, seconds = [sum(len(example[side]) for example in examples) for side in (0, 1)], 0.0
    for source, target, target_tokens in (("x", "y", tokens[1]), ("y", "x", tokens[0])):
        text = {"level": "word", "lowercase": False, "max_length": 1000, "voc_file": str(folder / "vocabulary")}
        data = {"train": str(folder / "train"), "dev": str(folder / "train"), "dataset_type": "plain"}
        config = {
            "name": "speed",
            "joeynmt_version": "2.3.0",
            "model_dir": str(folder / f"joeynmt-{source}"),
            "use_cuda": False,
            "data": data | {"src": text | {"lang": source}, "trg": text | {"lang": target}},
            "testing": {},
            "training": {
                "optimizer": "adam",
                "learning_rate": 1e-4,
                "learning_rate_min": 0,
                "scheduling": "exponential",
                "label_smoothing": 0.1,
                "clip_grad_norm": 1.0,
                "batch_size": rows,
                "updates": steps + _LOGGING_STEPS,
                "epochs": 10**6,
                "logging_freq": _LOGGING_STEPS,
                "validation_freq": 10**6,
            },
            "model": _model(size),
        }
        (folder / "joeynmt.yaml").write_text(yaml.safe_dump(config))
        command = [python, "-m", "joeynmt", "train", str(folder / "joeynmt.yaml"), "--skip-test"]
        done = subprocess.run(command, capture_output=True, text=True)
        speeds = [float(speed) for speed in re.findall(r"Tokens per Sec: +(\d+)", done.stderr)]
        if len(speeds) <= steps // _LOGGING_STEPS:
            raise InputError(f"JoeyNMT did not finish its steps:\n{done.stderr[-2000:]}")
        seconds += target_tokens / harmonic_mean(speeds[1:])
    return sum(tokens) / seconds


def _model(size: MarianSize | GruSize) -> dict[str, Any]:
    if isinstance(size, GruSize):  # its output layer cannot be tied where the two sizes differ
        half = {"type": "recurrent", "rnn_type": "gru", "hidden_size": size.hidden, "num_layers": 1, "dropout": 0.1}
        half["embeddings"] = {"embedding_dim": size.embedding}
        decoder = half | {"attention": "bahdanau", "input_feeding": True, "init_hidden": "bridge"}
        return {"encoder": half | {"bidirectional": True}, "decoder": decoder}
    half = {"type": "transformer", "num_heads": size.heads, "hidden_size": size.width, "ff_size": size.ffn}
    half |= {"dropout": 0.1, "layer_norm": "post", "embeddings": {"embedding_dim": size.width, "scale": True}}
    encoder, decoder = half | {"num_layers": size.encoder_layers}, half | {"num_layers": size.decoder_layers}
    return {"tied_embeddings": True, "tied_softmax": True, "encoder": encoder, "decoder": decoder}

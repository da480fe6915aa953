"""The outside toolkit of train_speed.py and decode_speed.py: Eole's own commands, on the same token ids.

python3 -m venv eole && eole/bin/pip install torch==2.13.0 eole==0.6.4 aiohttp
"""

import re
import subprocess
from collections.abc import Sequence
from pathlib import Path
from statistics import harmonic_mean
from typing import Any

import torch
import yaml

from hf_dual.data.batching import Example
from hf_dual.errors import InputError
from hf_dual.models.backbones import MarianSize

_REPORTS = 5  # that are timed, after one that is not


class Eole:
    """One direction, in a `folder` of its own. Its words are the token ids, to which it adds its own EOS."""

    def __init__(self, python: str, folder: Path, size: MarianSize, vocabulary: int, bf16: bool = False) -> None:
        self.python, self.folder, self.size, self.vocabulary = python, folder, size, vocabulary
        self.device = {"world_size": 1, "gpu_ranks": [0] if torch.cuda.is_available() else []}
        self.device |= {"compute_dtype": "bf16" if bf16 else "fp32", "self_attn_backend": "pytorch"}
        folder.mkdir()

    def train(self, examples: Sequence[Example], rows: int, steps: int) -> float:
        """Gives the target tokens of a second, by its own log."""
        (self.folder / "vocabulary").write_text("".join(f"{token}\t1\n" for token in range(self.vocabulary - 4)))
        files = {
            f"path_{side}": self._write(side, [one[n] for one in examples]) for n, side in enumerate(("src", "tgt"))
        }
        size, interval = self.size, max(1, steps // _REPORTS)
        model: dict[str, Any] = {"architecture": "transformer", "hidden_size": size.d_model}
        model |= {"heads": size.attention_heads, "transformer_ff": size.ffn_dim}
        model |= {"encoder": {"layers": size.encoder_layers}, "decoder": {"layers": size.decoder_layers}}
        model |= {"share_embeddings": True, "share_decoder_embeddings": True}
        model["embeddings"] = {"word_vec_size": size.d_model, "position_encoding_type": "SinusoidalInterleaved"}
        training = {"model_path": str(self.folder / "model"), "train_steps": (_REPORTS + 1) * interval} | self.device
        training |= {"batch_size": rows, "bucket_size": 32_768, "num_workers": 2 * torch.cuda.is_available()}
        training |= {"optim": "adamw", "learning_rate": 1.0, "decay_method": "noam", "warmup_steps": 1000}
        training |= {"adam_beta2": 0.98, "max_grad_norm": 1.0, "param_init_method": "xavier_uniform"}
        training |= {"label_smoothing": 0.1, "dropout": [0.0], "attention_dropout": [0.0], "normalization": "tokens"}
        training |= {"log_attention_entropy": False, "valid_steps": 10**7, "save_checkpoint_steps": 10**7}
        config = {"src_vocab": str(self.folder / "vocabulary"), "share_vocab": True, "data": {"corpus": files}}
        log = self._run("train", config | {"report_every": interval, "model": model, "training": training})
        return harmonic_mean([float(speed) for speed in re.findall(r"/ *(\d+) tok/s", log)[1:]])

    def translate(self, sources: Sequence[list[int]], beams: int, rows: int) -> tuple[float, list[list[int]]]:
        """The seconds by its own log, without loading the model, and the translations."""
        config = {"model_path": str(self.folder / "model"), "src": self._write("input", sources)} | self.device
        config |= {"output": str(output := self.folder / "output"), "beam_size": beams, "batch_size": rows}
        log = self._run("predict", config | {"report_time": True, "max_length": 250, "max_length_ratio": 3})
        lines = output.read_text().splitlines()
        seconds = sum(map(float, re.findall(r"(?:Step 0 time|including all) \(s\): ([\d.]+)", log)))
        return seconds, [[int(word) for word in line.split() if word.isdigit()] for line in lines]

    def _write(self, name: str, sequences: Sequence[list[int]]) -> str:
        (path := self.folder / name).write_text("".join(" ".join(map(str, ids[:-1])) + "\n" for ids in sequences))
        return str(path)

    def _run(self, command: str, config: dict[str, Any]) -> str:
        (path := self.folder / f"{command}.yaml").write_text(yaml.safe_dump(config))
        words = [self.python, "-m", "eole.bin.main", command, "--config", str(path)]
        if (done := subprocess.run(words, capture_output=True, text=True)).returncode:
            raise InputError(f"Eole stopped:\n{done.stderr[-2000:]}")
        return done.stderr + done.stdout

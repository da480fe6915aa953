"""All that should be known of a GPU, in under nine minutes: its tests, a whole run, and both speed benchmarks.

    python benchmarks/gpu_checkup.py --corpus FOLDER --output_dir runs/checkup

FOLDER has `train`, `val` and `test`, such as those of `sorbian`. Each step's output goes to a log as it comes, and
`checkup.json` is written again after each step. The recipe gets 60% of the time, and the tests run beside it. Each
benchmark runs alone. Without a GPU, or with --small, everything is cut to a few steps and sentences. The exit status
is 1 if a step fails.
"""

import argparse
import json
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import Any

import torch

from hf_dual.data.corpus import open_corpus
from hf_dual.data.request import Request
from hf_dual.runtime.console import command

_ROOT = Path(__file__).resolve().parent.parent
_SMALL_ROWS = {"train": 1000, "val": 30, "test": 30}


class Checkup:
    def __init__(self, folder: Path, seconds: float) -> None:
        self.folder, self.deadline, self._lock = folder, time.monotonic() + seconds, threading.Lock()
        self.results: dict[str, Any] = {}

    def step(self, name: str, *words: Any, result: Path | None = None) -> bool:
        """Run Python with these words. Its result is the JSON in that file, or else what it prints."""
        started, argv = time.monotonic(), [sys.executable, "-u", *map(str, words)]
        with (self.folder / f"{name}.log").open("w") as log:
            try:
                done = subprocess.run(
                    argv, stdout=subprocess.PIPE, stderr=log, text=True, timeout=self.deadline - started
                )
                record: dict[str, Any] = {"status": done.returncode, "output": done.stdout.splitlines()}
            except subprocess.TimeoutExpired:
                record = {"status": "out of time"}
        if record["status"] == 0 and (result or "--json" in words):
            record["output"] = json.loads(result.read_bytes() if result else done.stdout)
        with self._lock:
            self.results[name] = {"command": argv[2:], "seconds": round(time.monotonic() - started)} | record
            (self.folder / "checkup.json").write_text(json.dumps(self.results, indent=2), encoding="utf-8")
        print(f"{name}: status {record['status']}, after {self.results[name]['seconds']} seconds", flush=True)
        return record["status"] == 0


def first_rows(corpus: Path, languages: tuple[str, str], count: int) -> str:
    rows = islice(open_corpus(corpus, Request(languages)), count)
    return "".join(json.dumps(dict(zip(languages, row, strict=True))) + "\n" for row in rows)


@command
def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--corpus", metavar="FOLDER", type=Path, required=True)
    parser.add_argument("--source_lang", default="de")
    parser.add_argument("--target_lang", default="hsb")
    parser.add_argument("--output_dir", type=Path, required=True)
    parser.add_argument("--small", action="store_true", default=not torch.cuda.is_available())
    parser.add_argument("--minutes", type=float, default=8.8, help="After which whatever still runs is stopped.")
    flags = parser.parse_args(argv)
    (folder := flags.output_dir).mkdir(parents=True, exist_ok=True)
    checkup, model = Checkup(folder, 60 * flags.minutes), folder / "model"
    data = {name: flags.corpus / name for name in _SMALL_ROWS}
    for name, count in _SMALL_ROWS.items() if flags.small else ():
        text, data[name] = (
            first_rows(data[name], (flags.source_lang, flags.target_lang), count),
            folder / f"{name}.jsonl",
        )
        data[name].write_text(text, encoding="utf-8")

    corpus = ["--train", data["train"], "--source_lang", flags.source_lang, "--target_lang", flags.target_lang]
    recipe = [*corpus, "--validation", data["val"], "--test", data["test"], "--output_dir", model]
    recipe += [
        "--overwrite_output_dir",
        "--disable_tqdm",
        *(["--budget", 0.01, "--num_beams", 2] if flags.small else ["--time", f"{0.6 * flags.minutes:.1f}m"]),
    ]
    training = [*corpus, "--only", "default", "stock_grouped", "--json"]
    training += ["--steps", 2, "--warm_up_steps", 1] if flags.small else ["--steps", 50]
    decoding = [model, "--data", data["test"], "--json", *["--sentences", 4, "--num_beams", 2] * flags.small]
    with ThreadPoolExecutor(1) as beside:
        tests = beside.submit(checkup.step, "tests", "-m", "pytest", "-q", _ROOT / "tests/training/test_gpu.py")
        passed = [
            checkup.step("recipe", _ROOT / "recipes/dsl.py", *recipe, result=model / "results.json"),
            tests.result(),
        ]
    passed.append(checkup.step("decode_speed", _ROOT / "benchmarks/decode_speed.py", *decoding))
    passed.append(checkup.step("train_speed", _ROOT / "benchmarks/train_speed.py", *training))
    raise SystemExit(not all(passed))


if __name__ == "__main__":
    main()

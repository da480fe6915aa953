"""How long `hf-dual translate` takes as a whole process, beside a script that calls stock `generate`.

    python benchmarks/translate_command.py MODEL --data DATA [--to LANG] [--sentences 3000]

The model should be of two whole models, and tuned, but not on DATA. Its conversion is cached before anything is timed.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from hf_dual.data.corpus import open_corpus
from hf_dual.data.loading import evaluation_pairs
from hf_dual.data.request import Request
from hf_dual.evaluation.metrics import BLEU, Output
from hf_dual.models.loading import read_config
from hf_dual.runtime.console import command

_STOCK = """
import sys
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

folder, beams, path = sys.argv[1:]
model, tokenizer = AutoModelForSeq2SeqLM.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
lines = open(path, encoding="utf-8").read().split("\\n")[:-1]
lengths, outputs = [len(ids) for ids in tokenizer(lines).input_ids], {}
order = sorted(range(len(lines)), key=lengths.__getitem__)
for batch in (order[start : start + 16] for start in range(0, len(order), 16)):
    inputs = tokenizer([lines[index] for index in batch], padding=True, return_tensors="pt")
    ids = model.generate(**inputs, num_beams=int(beams), max_length=3 * lengths[batch[-1]] + 11)
    outputs |= zip(batch, tokenizer.batch_decode(ids, skip_special_tokens=True))
print(*(outputs[index] for index in range(len(lines))), sep="\\n")
"""
_FLAGS = {"plain beam search": ["--no_dual"], "dual inference": []}


def run(*words: str) -> tuple[float, list[str]]:
    started = time.perf_counter()
    done = subprocess.run([sys.executable, *words], capture_output=True, encoding="utf-8", check=True)
    return time.perf_counter() - started, done.stdout.split("\n")[:-1]


@command
def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", metavar="MODEL", type=Path)
    parser.add_argument("--data", metavar="DATA", required=True)
    parser.add_argument("--to", metavar="LANG", help="By default the dual model's target language.")
    parser.add_argument("--sentences", type=int, default=3000, help="Use only the first so many.")
    parser.add_argument("--num_beams", default="12")
    parser.add_argument("--repeats", type=int, default=2, help="The rows take turns, and the best run of each counts.")
    flags = parser.parse_args(argv)
    config = read_config(flags.model)
    lang = flags.to or config.target_lang
    languages = config.languages if config.is_forward(lang) else config.languages[::-1]
    pairs = evaluation_pairs(open_corpus(flags.data, Request(languages), "test"))[: flags.sentences]
    ours = ["-m", "hf_dual", "translate", str(flags.model), "--to", lang, "--num_beams", flags.num_beams, "--input"]
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "input")).write_text(pairs[0][0] + "\n", encoding="utf-8")
        run(*ours, str(path))
        path.write_text("".join(source + "\n" for source, _ in pairs), encoding="utf-8")
        stock = ["-c", _STOCK, str(flags.model / config.direction(lang)), flags.num_beams]
        commands = {"stock generate": [*stock, str(path)]}
        commands |= {name: [*ours, str(path), *own] for name, own in _FLAGS.items()}
        turns = [{name: run(*words) for name, words in commands.items()} for _ in range(flags.repeats)]
    rows = {name: min(turn[name] for turn in turns) for name in commands}
    print(f"{len(pairs):,} sentences into {lang}.\n")
    print("| | Seconds | As fast as stock | As long as plain | BLEU |\n|---|---|---|---|---|")
    for name, (seconds, texts) in rows.items():
        bleu = BLEU.score(Output(lang, [], [reference for _, reference in pairs], texts))
        ratios = f"{rows['stock generate'][0] / seconds:.2f} | {seconds / rows['plain beam search'][0]:.2f}"
        print(f"| {name} | {seconds:.1f} | {ratios} | {bleu:.2f} |")


if __name__ == "__main__":
    main()

"""A folder of many small files against the same sentences as lines, through the command.

python benchmarks/folder_speed.py MODEL --to de --sentences FILE [--files 1000]
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from hf_dual.data.text import read_lines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--to", required=True)
    parser.add_argument("--sentences", type=Path, required=True)
    parser.add_argument("--files", type=int, default=1000)
    flags = parser.parse_args()
    sentences = list(read_lines(flags.sentences, None))[: flags.files]
    with TemporaryDirectory() as name:
        scratch = Path(name)

        def seconds(given: str, output: str) -> float:
            command = [sys.executable, "-m", "hf_dual", "translate", flags.model, "--to", flags.to]
            started = time.perf_counter()
            subprocess.run([*command, "--input", given, "--output", output], check=True, capture_output=True)
            return time.perf_counter() - started

        for number, sentence in enumerate(sentences):
            (path := scratch / "site" / str(number % 20) / f"{number}.md").parent.mkdir(parents=True, exist_ok=True)
            path.write_text(sentence + "\n", encoding="utf-8")
        (scratch / "lines").write_text("\n".join(sentences), encoding="utf-8")
        seconds(str(path), str(scratch / "first.md"))  # which converts the model
        lines, folder, again = (seconds(f"{name}/{own}", f"{name}/{own}.out") for own in ("lines", "site", "site"))
    print(
        f"{len(sentences):,} files take {folder:.1f} seconds, at {lines / folder:.2f} of the speed of their lines. "
        f"With nothing changed they take {again:.1f}."
    )


if __name__ == "__main__":
    main()

"""How long the commands take to start, as whole processes, beside importing one model from transformers.

python benchmarks/start_up.py MODEL --to LANG

MODEL may be an export.
"""

import argparse
import subprocess
import sys
import timeit
from functools import partial


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", metavar="MODEL")
    parser.add_argument("--to", metavar="LANG", required=True)
    parser.add_argument("--repeats", type=int, default=3, help="The best run counts.")
    flags = parser.parse_args()
    rows = {
        "import transformers, which loads nothing yet": ["-c", "import transformers"],
        "from transformers import MarianMTModel": ["-c", "from transformers import MarianMTModel"],
        "hf-dual --help": ["-m", "hf_dual", "--help"],
        "hf-dual dsl --help": ["-m", "hf_dual", "dsl", "--help"],
        "translating one line": ["-m", "hf_dual", "translate", flags.model, "--to", flags.to],
    }
    for name, words in rows.items():
        run = partial(subprocess.run, [sys.executable, *words], input=b"A dog runs.\n", capture_output=True, check=True)
        print(f"{name}: {min(timeit.repeat(run, number=1, repeat=flags.repeats)):.2f} s")


if __name__ == "__main__":
    main()

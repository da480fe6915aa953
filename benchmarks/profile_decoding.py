"""Where the time of translating goes, with the models loaded: the search, each term of dual inference, and the rest.

python benchmarks/profile_decoding.py PAIR --input FILE --to LANG
"""

import argparse
import time
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from unittest.mock import patch

from hf_dual import DualModel
from hf_dual.console import command
from hf_dual.data.text import read_lines
from hf_dual.inference.engines import AUTO
from hf_dual.inference.reranker import CandidateScorer
from hf_dual.inference.translation import translate

_PARTS = {"log_p_y_given_x": "forward direction", "log_p_x_given_y": "reverse direction", "log_p_y": "language model"}


@command
def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pair", metavar="PAIR")
    parser.add_argument("--input", metavar="FILE", type=Path, required=True)
    parser.add_argument("--to", metavar="LANG", required=True)
    parser.add_argument("--sentences", type=int, default=3000, help="Use only the first so many.")
    flags = parser.parse_args(argv)
    pair, lines = DualModel.from_pretrained(flags.pair), list(read_lines(flags.input, None))[: flags.sentences]
    seconds: dict[str, float] = dict.fromkeys(["search", *_PARTS.values()], 0.0)
    scored, engine = Counter[str](), type(AUTO.open(pair.translators(flags.to)[0]))
    search, fill = engine.search, CandidateScorer.fill

    def timed(part: str, work: Callable[..., Any], *args: Any) -> Any:
        seconds[part] -= time.perf_counter()
        result = work(*args)
        seconds[part] += time.perf_counter()
        return result

    def timed_fill(scorer: CandidateScorer, name: str, sources: Sequence[str], beams: Any) -> Any:
        scored[_PARTS[name]] += sum(getattr(one, name) is None for beam in beams for one in beam)
        return timed(_PARTS[name], fill, scorer, name, sources, beams)

    translate(pair, lines[:8], flags.to)
    with (
        patch.object(engine, "search", lambda *args: timed("search", search, *args)),
        patch.object(CandidateScorer, "fill", timed_fill),
    ):
        started = time.perf_counter()
        translate(pair, lines, flags.to)
        seconds["the rest"] = time.perf_counter() - started - sum(seconds.values())
    print("| | Seconds | Candidates scored for a sentence |\n|---|---|---|")
    for part, spent in seconds.items():
        print(f"| {part} | {spent:.1f} | {f'{scored[part] / len(lines):.1f}' if part in scored else ''} |")


if __name__ == "__main__":
    main()

"""How long a translation memory of made-up units takes to load, and to answer.

python benchmarks/memory_speed.py --units 1000000
"""

import argparse
import random
import resource
import time

from hf_dual.data.request import NO_CONTEXT
from hf_dual.text.memory import Memory
from hf_dual.text.numbers import Numbers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--units", type=int, default=1_000_000)
    count, chance = parser.parse_args().units, random.Random(0)
    words = ["".join(chance.choices("aeioulnrst", k=6)) for _ in range(5000)]
    endings = [".", ".", ".", " {name}.", " 12."]
    sources = [" ".join(chance.choices(words, k=10)) + chance.choice(endings) for _ in range(count)]

    started = time.process_time()
    memory = Memory(((source, source.title(), NO_CONTEXT) for source in sources), Numbers(("en", "de")))
    loaded, asked = time.process_time(), [source.replace("12", "34") for source in sources[:5000]]
    found = sum(memory.recall(text) is not None for text in [*asked, *map(str.upper, asked)])
    each, peak = (time.process_time() - loaded) / (2 * len(asked)), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(f"{count:,} units take {loaded - started:.0f} s to load, and the process has {peak >> 10:,} MiB.")
    print(f"A sentence takes {1e6 * each:.0f} µs; {found:,} were found, of {len(asked):,} stored and as many others.")


if __name__ == "__main__":
    main()

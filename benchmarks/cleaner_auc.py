"""How well the dual cross-entropy tells true pairs from ones whose targets were shuffled.

python benchmarks/cleaner_auc.py PAIR --data DATA [--share 0.2]
"""

import argparse
import random
from collections.abc import Sequence

import numpy as np

from hf_dual import DualModel
from hf_dual.console import command
from hf_dual.data.corpus import open_corpus
from hf_dual.data.loading import evaluation_pairs
from hf_dual.data.request import Request
from hf_dual.inference.adequacy import score_pairs


@command
def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pair", metavar="PAIR")
    parser.add_argument("--data", metavar="DATA", required=True, help="True pairs that the pair was not trained on.")
    parser.add_argument("--share", type=float, default=0.2)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args(argv)

    pair = DualModel.from_pretrained(arguments.pair).with_language_models([])
    true = evaluation_pairs(open_corpus(arguments.data, Request(pair.config.languages), "validation"))
    spoiled = random.Random(arguments.seed).sample(range(len(true)), round(arguments.share * len(true)))
    if not 2 <= len(spoiled) < len(true):
        parser.error("--share must leave at least two shuffled pairs and one true pair.")
    donors = dict(zip(spoiled, spoiled[1:] + spoiled[:1], strict=True))
    noisy = [(x, true[donors.get(index, index)][1]) for index, (x, _) in enumerate(true)]
    entropies = np.nan_to_num([row["dual_cross_entropy"] for row in score_pairs(pair, noisy)], nan=np.inf)
    bad, good = entropies[spoiled][:, None], np.delete(entropies, spoiled)
    print(f"AUC {np.mean((bad > good) + 0.5 * (bad == good)):.4f} with {len(bad)} of {len(true)} targets shuffled")


if __name__ == "__main__":
    main()

"""What the reverse direction adds to reranking: one beam's candidates, ranked with it, without it, and by an oracle.

    python benchmarks/reranking.py MODEL --data VALIDATION

Each ranker is tuned on these sentences, under cross-validation. The oracle sees the references.
"""

import argparse
from collections.abc import Sequence

import numpy as np

from hf_dual import DualModel
from hf_dual.data.corpus import open_corpus
from hf_dual.data.loading import evaluation_pairs
from hf_dual.data.mixing import evenly_spaced
from hf_dual.data.request import Request
from hf_dual.decoding.candidates import FORWARD, LENGTH, LM, REVERSE
from hf_dual.decoding.decoder import Decoder
from hf_dual.decoding.ranker import Ranker
from hf_dual.engines.choice import open_engines
from hf_dual.evaluation.metrics import BLEU, Output
from hf_dual.evaluation.tuner import Tuner
from hf_dual.runtime.console import command

_MODELS = FORWARD, REVERSE, LM
_ONE_DIRECTION = {FORWARD: 0.7, LM: 0.2, LENGTH: 0.2}
_RANKERS = {"without the reverse direction": _ONE_DIRECTION, "with it": _ONE_DIRECTION | {REVERSE: 0.3}}
_ORACLE_PASSES = 3


def oracle_score(statistics: np.ndarray) -> float:
    """Each sentence in turn takes the candidate that is best for the corpus's BLEU."""
    chosen = statistics[:, 0].copy()
    for row in [*range(len(chosen))] * _ORACLE_PASSES:
        others = chosen.sum(axis=0) - chosen[row]
        chosen[row] = statistics[row, BLEU.from_statistics(others + statistics[row]).argmax()]
    return float(BLEU.from_statistics(chosen.sum(axis=0)))


@command
def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", metavar="MODEL")
    parser.add_argument("--data", metavar="DATA", required=True)
    parser.add_argument("--sentences", type=int, default=1000, help="The most that are used. By default 1,000.")
    flags = parser.parse_args(argv)
    model = open_engines(DualModel.from_pretrained(flags.model))
    rows = evaluation_pairs(open_corpus(flags.data, Request(model.config.languages), "validation"))
    for direction, sources, references in model.by_direction(evenly_spaced(rows, flags.sentences)):
        decoder = Decoder(model, direction.target_lang, Ranker(uses_lexicon=bool(direction.lexicon)))
        lists = decoder.candidates(sources)
        for feature in _MODELS:
            decoder.add(feature, sources, lists)
        tuner = Tuner(lists, Output(direction.target_lang, sources, references, []), BLEU)
        scores = {"the beam's first": tuner.score({})}
        scores |= {name: tuner.held_out_score(start, _MODELS) for name, start in _RANKERS.items()}
        scores["oracle"] = oracle_score(tuner.statistics)
        print(f"{direction.label}: " + "; ".join(f"{name} {score:.2f}" for name, score in scores.items()))


if __name__ == "__main__":
    main()

"""What the dual mechanisms give in training: stages of equal steps from one start, which differ in one thing.

    python benchmarks/mechanisms.py --train DATA --validation DATA --test DATA --max_steps 600 --output_dir runs/parts

It takes the flags of `hf-dual dsl`. Without monolingual text it compares tying and the duality term. With such text, it
compares the methods that learn from it, for --round_trip_steps. No model has a phrase table or dual inference.
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean, stdev
from typing import Any

from hf_dual import DualModel, stages
from hf_dual.data.request import SentencePair
from hf_dual.decoding.decoder import Decoder
from hf_dual.decoding.ranker import Ranker
from hf_dual.engines.choice import open_engines
from hf_dual.evaluation.metrics import BLEU, Output

_BEAMS = 4
_EXACT = {"vocabulary_share": 1.0}  # as the duality term needs it, so the others have it too
_ON_PAIRS: dict[str, dict[str, Any]] = {
    "default": _EXACT,
    "untied": _EXACT | {"without": ["tying"]},
    "duality": _EXACT | {"lambda_xy": 0.01, "lambda_yx": 0.01},
}
_ON_MONOLINGUAL_TEXT: dict[str, dict[str, Any]] = {
    "real-pairs": {"without": ["monolingual"]},
    **{method: {"method": method} for method in ("back-translation", "round-trip", "game")},
}


@dataclass
class Own:
    repeats: int = 3  # of each stage, with another seed for its batches and its dropout
    only: list[str] = field(default_factory=list)  # the names of the stages; by default all


def bleu(model: DualModel, rows: Sequence[SentencePair], uses_lexicon: bool) -> float:
    """The mean of both directions."""
    scores, opened = [], open_engines(model)
    for direction, sources, references in opened.by_direction(rows):
        lists = Decoder(opened, direction.target_lang, Ranker(uses_lexicon=uses_lexicon), _BEAMS).translate(sources)
        scores.append(BLEU.score(Output(direction.target_lang, sources, references, [best.text for (best,) in lists])))
    return fmean(scores)


def summary(scores: Sequence[float]) -> str:
    return f"{fmean(scores):.2f}" + (f" ± {stdev(scores):.2f}" if len(scores) > 1 else "")


@stages.command
def main(argv: Sequence[str] | None = None) -> None:
    run = stages.start(sys.argv[1:] if argv is None else argv, own_flags=Own, phrase_table=False, eval_strategy="no")
    start = stages.with_language_models(run, stages.initial_pair(run))
    stages.warm_start(run, start)
    train, variants = stages.train_dual, _ON_PAIRS
    if run.plan.monolingual:
        start, train, variants = stages.train_dual(run, start, "dsl"), stages.train_semi, _ON_MONOLINGUAL_TEXT
    rows = run.corpora.test or run.corpora.validation
    for name in run.own_flags.only or variants:
        plain, with_lexicon = [], []
        for seed in range(1, run.own_flags.repeats + 1):
            model = train(run, start, f"{name}-{seed}", seed=seed, **variants[name])
            plain.append(bleu(model, rows, uses_lexicon=False))
            with_lexicon.append(bleu(model, rows, uses_lexicon=True))
        print(f"{name}: BLEU {summary(plain)} by plain beam search, and {summary(with_lexicon)} with the lexicon")


if __name__ == "__main__":
    main()

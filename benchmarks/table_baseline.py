"""The BLEU of a dual model's phrase tables by themselves, with no neural model.

python benchmarks/table_baseline.py MODEL --data DATA
"""

import argparse
from collections.abc import Sequence

from hf_dual import DualModel
from hf_dual.data.corpus import open_corpus
from hf_dual.data.loading import evaluation_pairs
from hf_dual.data.request import Request
from hf_dual.evaluation.metrics import BLEU, Output
from hf_dual.runtime import workers
from hf_dual.runtime.console import command
from hf_dual.runtime.processes import spare_cores
from hf_dual.training.teachers import TableTeacher


@command
def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", metavar="MODEL")
    parser.add_argument("--data", metavar="DATA", required=True)
    flags = parser.parse_args(argv)
    model = DualModel.from_pretrained(flags.model)
    rows = evaluation_pairs(open_corpus(flags.data, Request(model.config.languages), "test"))
    for direction, sources, references in model.by_direction(rows):
        if not direction.phrases:
            parser.error("the dual model has no phrase table.")
        with workers.allowed(spare_cores()):
            translations = TableTeacher(direction.phrases())(sources)
        print(f"{direction.label}: {BLEU.score(Output(direction.target_lang, [], references, translations)):.2f}")


if __name__ == "__main__":
    main()

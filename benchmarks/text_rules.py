"""Whether the rules of `translate` do harm in some script: its scores beside the bare decoder's, in both directions.

python benchmarks/text_rules.py FOLDER/news --languages th zh ar hi ka ko bo --output_dir runs/scripts

The corpus is line-aligned text in English and in each language, such as NTREX. Of every seven lines, one validates and
one tests. Each model trains for a few steps only, so its phrase table does the translating. The exit status is 1 if
`translate` scores more than 0.1 BLEU below the bare decoder anywhere. A few hundred lines cannot tell less from chance.
"""

import argparse
import contextlib
import sys
from collections.abc import Sequence
from pathlib import Path

from hf_dual import DualModel, stages
from hf_dual.data.corpus import open_corpus
from hf_dual.data.loading import evaluation_pairs
from hf_dual.data.request import Request, SentencePair
from hf_dual.decoding.decoder import Decoder
from hf_dual.decoding.ranker import TABLE_ALONE
from hf_dual.evaluation.metrics import BLEU, CHRF, Output
from hf_dual.evaluation.rule_check import check_rules, translated
from hf_dual.reporting.table import aligned
from hf_dual.runtime.console import command
from hf_dual.stages.phrases import add_phrase_tables

_PARTS = 7
_CHANCE = 0.1  # BLEU
_FEW_STEPS = {"lm_steps": 30, "warm_start_steps": 0, "max_steps": 30, "num_beams": 2, "eval_strategy": "no"}


def table_model(train: list[SentencePair], validation: list[SentencePair], language: str, folder: Path) -> DualModel:
    """It is kept in `folder`, so that a second run only checks the rules again."""
    if not (folder / "model").exists():
        text = {"train": train, "validation": validation, "source_lang": "en", "target_lang": language}
        run = stages.start(**text, **_FEW_STEPS, output_dir=folder / "run", disable_tqdm=True)  # type: ignore[arg-type]
        with contextlib.redirect_stdout(sys.stderr):
            model = stages.train_dual(run, stages.with_language_models(run, stages.initial_pair(run)), "dual")
        add_phrase_tables(run, model)
        model.config.table_weights = {label: TABLE_ALONE.stored() for label in model.config.directions}
        model.save_pretrained(folder / "model")
    model = DualModel.from_pretrained(folder / "model")
    check_rules(model, validation, BLEU)
    return model


@command
def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", metavar="DATA")
    parser.add_argument("--languages", nargs="+", required=True)
    parser.add_argument("--output_dir", type=Path, required=True)
    flags = parser.parse_args(argv)

    table, loses = [["BLEU and chrF", "bare decoder", "translate", "with every rule", "rules that are off"]], False
    for language in flags.languages:
        rows = evaluation_pairs(open_corpus(flags.data, Request(("en", language))))
        train = [row for number, row in enumerate(rows) if number % _PARTS > 1]
        model = table_model(train, rows[::_PARTS], language, flags.output_dir / language)
        for direction, sources, references in model.by_direction(rows[1::_PARTS]):
            decoder, off = Decoder.open(model, direction.target_lang), model.config.rules_off.get(direction.label, [])
            outputs = [
                Output(decoder.tgt_lang, sources, references, translated(decoder, sources, rules))
                for rules in (None, off, ())
            ]
            scores = [f"{BLEU.score(output):.2f}, {CHRF.score(output):.2f}" for output in outputs]
            table.append([direction.label, *scores, ", ".join(off)])
            print(*table[-1], sep=" | ", file=sys.stderr, flush=True)
            loses |= BLEU.score(outputs[1]) < BLEU.score(outputs[0]) - _CHANCE
    print(aligned(table))
    raise SystemExit(int(loses))


if __name__ == "__main__":
    main()

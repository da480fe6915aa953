"""The stages that save pairs and report their scores."""

import json
import logging
import shutil
from dataclasses import asdict

from hf_dual.evaluation import tuning
from hf_dual.evaluation.systems import evaluate_pair
from hf_dual.evaluation.table import format_table
from hf_dual.models.pair import DualModel
from hf_dual.processes import is_main_process, on_main_process
from hf_dual.stages.corpora import GENERATED_NOTICE
from hf_dual.stages.run import RESULTS_FILE, STAGES_FOLDER, Run

logger = logging.getLogger(__name__)

CONTROL = "control"


def save_stage(run: Run, pair: DualModel, name: str) -> None:
    """Keep `pair` as a pair of its own, in `_stages/NAME` of the output folder."""
    on_main_process(lambda: pair.save_pretrained(run.output_dir / STAGES_FOLDER / name))


def tune(run: Run, pair: DualModel) -> None:
    """Choose the pair's α and β on the validation set."""
    tuning.tune(pair, run.corpora.validation)


def finish(run: Run, pairs: dict[str, DualModel]) -> None:
    """Score each of `pairs`, print the table, and save the last of them as the output folder."""
    *_, final = pairs.values()
    on_main_process(lambda: final.save_pretrained(run.output_dir))  # first, so that nothing below can lose it
    scored_on = run.corpora.test or run.corpora.validation
    systems = [system for name, pair in pairs.items() for system in evaluate_pair(name, pair, scored_on)]
    if not is_main_process():
        return
    split = "test" if run.corpora.test else "validation"
    notes = [f"Scores on {len(scored_on):,} {split} pairs, from one seed ({run.arguments.seed})."]
    if not run.corpora.test:
        notes.append(
            "α and β were tuned on these same pairs, which flatters dual inference; give --test to avoid that."
        )
    if CONTROL not in pairs:
        notes.append("DSL had more steps than the warm start; give --control to see what the duality term itself adds.")
        shutil.rmtree(run.output_dir / STAGES_FOLDER / CONTROL, ignore_errors=True)  # of a run that was overwritten
    if not run.data.train:
        notes.append(GENERATED_NOTICE)
    final.card_text = "\n".join([format_table(systems), "", *notes])
    final.save_pretrained(run.output_dir)
    results = {"split": split, "pairs": len(scored_on), "systems": [asdict(system) for system in systems]}
    (run.output_dir / RESULTS_FILE).write_text(json.dumps(results, indent=2) + "\n", encoding="utf-8")
    print(final.card_text)
    logger.info(f"The pair is in {run.output_dir}. Try: hf-dual translate {run.output_dir} --to {run.languages[1]}")

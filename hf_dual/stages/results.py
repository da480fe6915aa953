"""The stages that save pairs and report their scores."""

import json
from dataclasses import asdict

from hf_dual.evaluation import tuning
from hf_dual.evaluation.systems import evaluate_pair
from hf_dual.evaluation.table import format_table
from hf_dual.files import discard, replacing
from hf_dual.models.hub import RESULTS_FILE
from hf_dual.models.pair import DualModel
from hf_dual.processes import is_main_process, on_main_process
from hf_dual.stages.card import run_card
from hf_dual.stages.corpora import GENERATED_NOTICE
from hf_dual.stages.journal import STAGES_FOLDER
from hf_dual.stages.run import Run

CONTROL = "control"


def save_stage(run: Run, pair: DualModel, name: str) -> None:
    """Keep `pair` as a pair of its own, in `_stages/NAME` of the output folder."""
    if (step := run.journal.stage(f"saving {name}", {})) not in run.journal.entries:
        on_main_process(lambda: pair.save_pretrained(run.output_dir / STAGES_FOLDER / name))
        run.journal.record(**{step: True})


def tune(run: Run, pair: DualModel) -> None:
    """Choose the pair's weights of dual inference on the validation set."""
    if (step := run.journal.stage("tuning", {})) not in run.journal.entries:
        tuning.tune(pair, run.corpora.validation)
        run.journal.record(**{step: pair.config.inference_weights})
    pair.config.inference_weights = run.journal.entries[step]


def finish(run: Run, pairs: dict[str, DualModel]) -> None:
    """Score each of `pairs`, save the last of them as the output folder, print the table, and push if asked."""
    *_, final = pairs.values()
    scored_on = run.corpora.test or run.corpora.validation
    systems = [system for name, pair in pairs.items() for system in evaluate_pair(name, pair, scored_on)]
    if not is_main_process():
        return
    split = "test" if run.corpora.test else "validation"
    notes = [f"Scores on {len(scored_on):,} {split} pairs, from one seed ({run.arguments.seed})."]
    if not run.corpora.test:
        notes.append("These same pairs chose the checkpoints and the weights, which flatters them; give --test.")
    if CONTROL not in pairs:
        notes.append(f"{[*pairs][-1]} had more steps than the warm start; give --control to see what it adds itself.")
        if f"saving {CONTROL}" not in run.journal.entries:
            discard(run.output_dir / STAGES_FOLDER / CONTROL)  # of a run that was overwritten
    notes += run.journal.entries.get("notes", [])
    if not run.data.train:
        notes.append(GENERATED_NOTICE)
    report = "\n".join([format_table(systems), "", *notes])
    final.card = run_card(run, final.config, report, systems[-1], split)
    results = {"split": split, "pairs": len(scored_on), "systems": [asdict(system) for system in systems]}
    with replacing(run.output_dir) as folder:  # the pair, its scores and the word that it is finished: all or none
        final.write_parts(folder)
        (folder / RESULTS_FILE).write_text(json.dumps(results, indent=2) + "\n", encoding="utf-8")
        run.journal.entries |= {"report": report, "finished": True}
        run.journal.write(folder)
    run.announce()

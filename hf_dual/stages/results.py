"""The stages that save pairs and report their scores."""

import json
import logging

from hf_dual.data import mixing
from hf_dual.evaluation import tuning
from hf_dual.evaluation.measures import load_measures
from hf_dual.evaluation.significance import compare, verdicts
from hf_dual.evaluation.systems import evaluate_pair
from hf_dual.files import discard, replacing
from hf_dual.models.pair import DualModel
from hf_dual.models.saving.card import REPORT_FILE, RESULTS_FILE
from hf_dual.models.saving.layout import fingerprint
from hf_dual.models.saving.ownership import document_digests, foreign_files, keep_foreign_files, saved_entries, tidying
from hf_dual.processes import is_main_process, on_main_process
from hf_dual.reporting.card import run_card
from hf_dual.reporting.report import run_report, with_changes
from hf_dual.reporting.table import format_table
from hf_dual.settings.recipes import TEXT_FLAGS
from hf_dual.stages.corpora import GENERATED_NOTICE
from hf_dual.stages.fallback import START, better_start
from hf_dual.stages.run import Run, stage
from hf_dual.stages.setup.protection import STAGES_FOLDER

logger = logging.getLogger(__name__)

CONTROL = "control"


def save_stage(run: Run, pair: DualModel, name: str) -> None:
    """Keep a pair as one of its own, in `_stages/NAME` of the output folder.

    Args:
        run: From `start`.
        pair: The pair as it is now.
        name: The name of its folder.

    Example:
        >>> stages.save_stage(run, pair, "warm_start")
    """
    if (step := run.state.stage(f"saving {name}", {})) not in run.state.entries:
        on_main_process(lambda: pair.save_pretrained(run.output_dir / STAGES_FOLDER / name))
        run.state.record(**{step: True})


@stage
def tune(run: Run, pair: DualModel) -> None:
    """Choose the weights of dual inference on the validation set.

    Args:
        run: From `start`.
        pair: The pair, whose config gets the weights.

    Example:
        >>> stages.tune(run, pair)
    """
    step, weights = run.state.stage("tuning", {}), [fingerprint(scorer.model) for scorer in pair.scorers]
    if run.state.entries.get(f"{step} of") != weights:
        measure = load_measures(run.arguments.metrics)[0]
        curves = tuning.tune(pair, run.corpora.validation, engine=run.engine, measure=measure)
        run.state.record(**{step: pair.config.inference_weights, f"{step} of": weights, "alpha curves": curves})
    pair.config.inference_weights = run.state.entries[step]


@stage
def finish(run: Run, pairs: dict[str, DualModel]) -> None:
    """Score some pairs, save the last as the output folder with a report, print the table, and push if asked.

    If the run started from existing models, and those validate better than the last pair, they are saved in its place.

    Args:
        run: From `start`.
        pairs: By the names of their rows. Each is tested against the one named "control", or else against the first.

    Example:
        >>> stages.finish(run, {"control": control, "DSL": pair})
    """
    *_, final = pairs.values()
    scored_on = run.corpora.test or run.corpora.validation
    rows = {name: evaluate_pair(name, pair, scored_on, engine=run.engine) for name, pair in pairs.items()}
    *earlier, (trained, *reranked) = rows.values()
    curves, last = run.state.entries.get("alpha curves", {}), next(reversed(pairs))
    notes = list(run.corpora.notes)
    if better := better_start(run, final, last):
        final, curves = better.pair, {}
        rows[START] = evaluate_pair(START, final, scored_on, engine=run.engine)
        notes.append(better.note)
    if not is_main_process():
        return
    systems = [system for own in rows.values() for system in own]
    comparison = compare(systems, rows.get(CONTROL, systems)[0], run.arguments.metrics)
    split = "test" if run.corpora.test else "validation"
    notes.insert(0, f"Scores on {len(scored_on):,} {split} pairs, from one seed ({run.arguments.seed}).")
    notes[0] += " The p-values cover the choice of sentences, and not that of the seed."
    if not run.corpora.test:
        notes.append("These same pairs chose the checkpoints and the weights, which flatters them; give --test.")
    first = next(iter(pairs))
    if first != last and _same_translators(pairs[first], pairs[last]):
        notes.append(f"{last} has the weights of the {first}: it had no steps, or none that were kept.")
    elif CONTROL not in pairs:
        notes.append(f"{last} had more steps than the warm start; give --control to see what it adds itself.")
    old = run.output_dir / STAGES_FOLDER / CONTROL  # of a run that was overwritten
    is_stale = CONTROL not in pairs and f"saving {CONTROL}" not in run.state.entries
    if is_stale and not foreign_files(old, [entry.name for entry in old.glob("*")], saved_entries(old)):
        discard(old)
    notes += run.state.entries.get("notes", [])
    if not run.data.train:
        notes.append(GENERATED_NOTICE)
    ending = verdicts(rows[CONTROL][0], trained, next(iter(reranked), None)) if rows.get(CONTROL) in earlier else []
    summary = "\n\n".join([format_table(comparison), "\n".join(notes), *ending])
    stages = {name: (first, run.logs.get(name, [])) for name, first in run.first_steps.items()}
    report = run_report(summary, list(rows.values()), stages, curves)
    local_report = with_changes(report.text, [*rows.values()][-1], run.stages.report_sentences)
    texts = {flag: names for flag in TEXT_FLAGS if (names := run.data.names(flag))}
    sizes = {role: mixing.size(some) for role in TEXT_FLAGS[:3] if (some := getattr(run.corpora, role))}
    settings = run.state.entries["settings"] | {f"stage {name}": text for name, text in run.schedules.items()}
    if run.recipe.phrase_share:  # its stages have their own λ
        settings = {name: value for name, value in settings.items() if not name.startswith("lambda_")}
    final.card = run_card(final.config, report.text, systems[-1], texts, sizes, settings)
    final.card_figures = report.figures
    results = {"split": split, "pairs": len(scored_on), **comparison.as_json(), "verdicts": ending}
    # The pair, its scores and the word that it is finished: all or none.
    with tidying(run.output_dir), replacing(run.output_dir) as folder:
        final.write_parts(folder, run.output_dir)
        (folder / RESULTS_FILE).write_text(json.dumps(results, indent=2) + "\n", encoding="utf-8")
        (folder / REPORT_FILE).write_text(local_report + "\n", encoding="utf-8")
        run.state.entries |= {"report": summary, "finished": True, "documents": document_digests(folder)}
        run.state.entries |= {"report_sentences": run.stages.report_sentences, "recipe": run.recipe_digest}
        keep_foreign_files(run.output_dir, folder)
        run.state.write(folder)
    run.announce()


def _same_translators(first: DualModel, second: DualModel) -> bool:
    a, b = ([*pair.forward_model.parameters(), *pair.backward_model.parameters()] for pair in (first, second))
    return len(a) == len(b) and all(x.cpu().equal(y.cpu()) for x, y in zip(a, b, strict=True))

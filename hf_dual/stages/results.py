"""The stages that save dual models and report their scores."""

import json
import logging
from typing import Any

from hf_dual.check.checker import store_thresholds
from hf_dual.data import mixing
from hf_dual.dual_model.model import DualModel
from hf_dual.engines.choice import open_engines
from hf_dual.evaluation import tuning
from hf_dual.evaluation.metrics import load_metrics
from hf_dual.evaluation.rule_check import check_rules
from hf_dual.evaluation.significance import Comparison, compare, verdicts
from hf_dual.evaluation.systems import evaluate_model
from hf_dual.plan.flags import TEXT_FLAGS
from hf_dual.plan.plan import deciding
from hf_dual.reporting.card import run_card
from hf_dual.reporting.report import Report, run_report, with_changes
from hf_dual.reporting.table import format_table
from hf_dual.runtime.files import discard
from hf_dual.runtime.processes import is_main_process, on_main_process
from hf_dual.stages.corpora import GENERATED_NOTICE
from hf_dual.stages.fallback import START, better_start
from hf_dual.stages.phrases import add_phrase_tables, validation_parts
from hf_dual.stages.run import Run, stage
from hf_dual.storage.layout import fingerprint, saving
from hf_dual.storage.manifest import foreign_files
from hf_dual.storage.names import REPORT_FILE, RESULTS_FILE, STAGES_FOLDER

logger = logging.getLogger(__name__)

CONTROL = "control"
_TABLE_NOTICE = (
    "The phrase table quotes the training text, so a public push or an export goes without it, unless you give "
    "--with_phrases."
)


def save_stage(run: Run, pair: DualModel, name: str) -> None:
    """Keep a dual model as one of its own, in `_stages/NAME` of the output folder.

    Args:
        run: From `start`.
        pair: The dual model as it is now.
        name: The name of its folder.

    Example:
        >>> stages.save_stage(run, model, "warm_start")
    """
    step = run.state.stage(f"saving {name}", {})
    if step not in run.state.record.saved:
        _describe_training(run, pair)
        on_main_process(lambda: pair.save_pretrained(run.output_dir / STAGES_FOLDER / name))
        run.state.update(saved=[*run.state.record.saved, step])


@stage
def tune(run: Run, pair: DualModel) -> None:
    """Give the dual model its phrase tables, if the plan has them, and tune dual inference on the validation set.

    Each rule of `translate` that then does harm on that set is turned off. An update keeps all that had been tuned,
    since its own validation set knows nothing of the old skill.

    Args:
        run: From `start`.
        pair: The dual model, whose config gets the weights.

    Example:
        >>> stages.tune(run, model)
    """
    step, weights = run.state.stage("tuning", {}), [fingerprint(scorer.model) for scorer in pair.scorers]
    measure, start = load_metrics(run.arguments.metrics)[0], run.starting_model
    validation = run.corpora.validation
    if run.plan.recipe.phrase_table:
        add_phrase_tables(run, pair)
        validation = validation_parts(run)[1]
    if start and start.lms == pair.lms:
        pair.config.inference_weights = dict(start.config.inference_weights)
        pair.config.table_weights = dict(start.config.table_weights)
    if run.statistics.is_update and (pair.config.inference_weights or pair.config.table_weights):
        return

    opened, cache = open_engines(pair, run.engine), dict[Any, Any]()
    if run.state.record.tunings.get(step, {}).get("of") != weights:
        curves = tuning.tune(opened, validation, metric=measure, cache=cache)
        tuned = {step: {"weights": pair.config.inference_weights, "table": pair.config.table_weights, "of": weights}}
        run.state.update(tunings=run.state.record.tunings | tuned, alpha_curves=curves)
    chosen = run.state.record.tunings[step]
    pair.config.inference_weights, pair.config.table_weights = chosen["weights"], chosen.get("table", {})
    store_thresholds(opened, run.corpora.validation)
    for finding in check_rules(opened, validation, measure, cache):
        logger.info(finding)
        run.state.note(finding)


@stage
def finish(run: Run, pairs: dict[str, DualModel]) -> None:
    """Score some dual models, save the last as the output folder with a report, print the table, and push if asked.

    If the run started from existing models, and those validate better than the last model, they are saved in its place.

    Args:
        run: From `start`.
        pairs: By the names of their rows. Each is tested against the one named "control", or else against the first.

    Example:
        >>> stages.finish(run, {"control": control, "DSL": model})
    """
    *_, final = pairs.values()
    scored_on = run.corpora.test or run.corpora.validation
    rows = {name: evaluate_model(name, open_engines(pair, run.engine), scored_on) for name, pair in pairs.items()}
    *earlier, trained = rows.values()
    curves, last = run.state.record.alpha_curves, next(reversed(pairs))
    notes, differences = _notes(run, pairs), _differences(run, pairs)
    _describe_training(run, final)
    if better := better_start(run, final, last):
        final, curves = better.pair, {}
        rows[START] = evaluate_model(START, open_engines(final, run.engine), scored_on)
        notes.append(better.note)
    if not is_main_process():
        return
    systems = [system for own in rows.values() for system in own]
    comparison = compare(systems, rows.get(CONTROL, systems)[0], run.arguments.metrics)
    split = "test" if run.corpora.test else "validation"
    old = run.output_dir / STAGES_FOLDER / CONTROL  # of a run that was overwritten
    is_stale = CONTROL not in pairs and f"saving {CONTROL}" not in run.state.record.saved
    if is_stale and not foreign_files(old, [entry.name for entry in old.glob("*")]):
        discard(old)
    # The card is of what can be made public.
    public = comparison.without_phrase_tables()
    control = rows[CONTROL][0] if rows.get(CONTROL) in earlier else None
    stages = {name: (log.first_step, log.rows) for name, log in run.logs.items() if not name.startswith("lm-")}

    def ending(has_table: bool) -> list[str]:
        return verdicts(control, [row for row in trained if has_table or not row.has_phrase_table]) if control else []

    def report_of(table: Comparison, *remarks: str) -> tuple[str, Report]:
        said = "\n".join([*notes, *differences, *remarks])
        summary = "\n\n".join([format_table(table), said, *ending(has_table=table is comparison)])
        by_model = [[system for system in own if not system.has_phrase_table] for own in rows.values()]
        return summary, run_report(summary, by_model, stages, curves)

    summary, report = report_of(public)
    card_text = report.text
    if len(public.systems) < len(systems):
        summary, report = report_of(comparison, _TABLE_NOTICE)
    local_report = with_changes(report.text, [*rows.values()][-1], run.stages.report_sentences)
    texts = {flag: names for flag in TEXT_FLAGS if (names := run.plan.data.names(flag))}
    sizes = {role: mixing.size(some) for role in TEXT_FLAGS[:3] if (some := getattr(run.corpora, role))}
    settings = deciding(run.plan.entries | {"stages": ()})
    settings |= {f"stage {name}": log.schedule for name, log in run.logs.items()}
    final.card = run_card(final.config, card_text, public.figures[-1], texts, sizes, settings)
    final.card_figures = report.figures
    results = {
        "split": split,
        "pairs": len(scored_on),
        **comparison.as_json(),
        "verdicts": ending(has_table=True),
        "differences": differences,
    }
    # The dual model, its scores and the word that it is finished: all or none.
    with saving(run.output_dir) as folder:
        final.write_parts(folder, run.output_dir)
        (folder / RESULTS_FILE).write_text(json.dumps(results, indent=2) + "\n", encoding="utf-8")
        (folder / REPORT_FILE).write_text(local_report + "\n", encoding="utf-8")
        written = {"report": summary, "report_sentences": run.stages.report_sentences, "script": run.script}
        run.state.write(folder, finished=True, **written)
    run.announce()


def _describe_training(run: Run, model: DualModel) -> None:
    """A starting model that no stage has trained keeps its own record."""
    if not (run.starting_model and _same_translators(model, run.starting_model)):
        model.fingerprints = run.fingerprints


def _differences(run: Run, models: dict[str, DualModel]) -> list[str]:
    """For each model that has had the control's steps, all that differed in its training. A gain is theirs together."""
    control, sentences = run.methods.get(models[CONTROL], []) if CONTROL in models else [], []
    for name, model in models.items():
        if name == CONTROL or not control or len(method := run.methods.get(model, [])) != len(control):
            continue
        found = [
            f"{key} ({ours.get(key, 'the usual')} against {theirs.get(key, 'the usual')})"
            for ours, theirs in zip(method, control, strict=True)
            for key in ours | theirs
            if ours.get(key) != theirs.get(key)
        ]
        sentences.append(f"{name} differs from the control in {', '.join(dict.fromkeys(found)) or 'nothing'}.")
    return sentences


def _notes(run: Run, models: dict[str, DualModel]) -> list[str]:
    """What the table has to be read with."""
    test, first, last = run.corpora.test, next(iter(models)), next(reversed(models))
    notes = [
        f"Scores on {len(test or run.corpora.validation):,} {'test' if test else 'validation'} pairs, from one seed "
        f"({run.arguments.seed}). The p-values cover the choice of sentences, and not that of the seed.",
        *run.corpora.notes,
    ]
    if not test:
        notes.append("These same pairs chose the checkpoints and the weights, which flatters them; give --test.")
    if first != last and _same_translators(models[first], models[last]):
        notes.append(f"{last} has the weights of the {first}: it had no steps, or none that were kept.")
    elif CONTROL not in models:
        notes.append(f"{last} had more steps than the warm start; give --control to see what it adds itself.")
    return notes + run.state.record.notes + ([GENERATED_NOTICE] if run.statistics.is_generated else [])


def _same_translators(first: DualModel, second: DualModel) -> bool:
    a, b = ([*model.forward_model.parameters(), *model.backward_model.parameters()] for model in (first, second))
    return len(a) == len(b) and all(x.cpu().equal(y.cpu()) for x, y in zip(a, b, strict=True))

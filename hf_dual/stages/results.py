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
from hf_dual.evaluation.significance import compare, part_verdicts, verdicts
from hf_dual.evaluation.systems import System, evaluate_model
from hf_dual.plan.flags import TEXT_FLAGS
from hf_dual.plan.plan import deciding
from hf_dual.reporting.card import run_card
from hf_dual.reporting.overview import overview, word_list
from hf_dual.reporting.report import Report, draw, run_report, with_changes
from hf_dual.reporting.table import format_table
from hf_dual.runtime.files import discard
from hf_dual.runtime.processes import is_main_process, on_main_process
from hf_dual.stages.corpora import GENERATED_NOTICE
from hf_dual.stages.fallback import START, better_start
from hf_dual.stages.findings import words_without_translation
from hf_dual.stages.phrases import add_phrase_tables, validation_parts
from hf_dual.stages.run import Run, stage
from hf_dual.storage.layout import fingerprint, saving
from hf_dual.storage.manifest import foreign_files
from hf_dual.storage.names import REPORT_FILE, RESULTS_FILE, STAGES_FOLDER, UNKNOWN_WORDS_FILE

logger = logging.getLogger(__name__)

CONTROL, WITHOUT = "control", "without "  # the name of the plain control, and how that of a part's control starts
_NO_TRUE_SCORE = "respelt sentences of the related language, which is no true score"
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
    for finding in tune_model(run, pair, "tuning"):
        logger.info(finding)
        run.state.note(finding)


def tune_model(run: Run, pair: DualModel, name: str) -> list[str]:
    """Gives what the check of the rules has found."""
    step, weights = run.state.stage(name, {}), [fingerprint(scorer.model) for scorer in pair.scorers]
    measure, start = load_metrics(run.arguments.metrics)[0], run.starting_model
    validation = run.corpora.validation
    if run.plan.recipe.phrase_table:
        add_phrase_tables(run, pair)
        validation = validation_parts(run)[1]
    if start and start.lms == pair.lms:
        pair.config.inference_weights = dict(start.config.inference_weights)
        pair.config.table_weights = dict(start.config.table_weights)
    if run.statistics.is_update and (pair.config.inference_weights or pair.config.table_weights):
        return []

    opened, cache = open_engines(pair, run.engine), dict[Any, Any]()
    if run.state.record.tunings.get(step, {}).get("of") != weights:
        curves = tuning.tune(opened, validation, metric=measure, cache=cache)
        tuned = {step: {"weights": pair.config.inference_weights, "table": pair.config.table_weights, "of": weights}}
        shown = {} if WITHOUT.strip() in name else {"alpha_curves": curves}
        run.state.update(tunings=run.state.record.tunings | tuned, **shown)
    chosen = run.state.record.tunings[step]
    pair.config.inference_weights, pair.config.table_weights = chosen["weights"], chosen.get("table", {})
    store_thresholds(opened, run.corpora.validation)
    return check_rules(opened, validation, measure, cache)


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

    lacking = {name.removeprefix(WITHOUT): own for name, own in rows.items() if name.startswith(WITHOUT)}
    unknown, saved = words_without_translation(run, final), [*rows][-1]

    def shown(own: list[System], has_table: bool) -> list[System]:
        return [row for row in own if has_table or not row.has_phrase_table]

    def ending(has_table: bool) -> list[str]:
        found = verdicts(control, shown(trained, has_table)) if control else []
        for part, own in lacking.items():
            found += part_verdicts(part, shown(own, has_table), shown(trained, has_table))
        return found

    def report_of(has_table: bool, is_local: bool) -> tuple[str, Report]:
        said = "\n".join([*notes, *differences, *[_TABLE_NOTICE] * has_table])
        summary = "\n\n".join([format_table(comparison if has_table else public), said, *ending(has_table)])
        others = {name: shown(own, has_table)[-1] for name, own in rows.items() if name != saved}
        kind = f"{split} sentences" if run.corpora.test or run.corpora.has_true_validation else _NO_TRUE_SCORE
        start = overview(shown(rows[saved], has_table), others, kind, unknown, quotes=is_local)
        return summary, run_report(start, summary, shown(rows[saved], False), drawn)

    drawn = draw(stages, [own[0] for own in rows.values()], curves)
    card_text = report_of(has_table=False, is_local=False)[1].text
    summary, report = report_of(has_table=len(public.systems) < len(systems), is_local=True)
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
        "has_true_score": bool(run.corpora.test) or run.corpora.has_true_validation,
    }
    # The dual model, its scores and the word that it is finished: all or none.
    with saving(run.output_dir) as folder:
        final.write_parts(folder, run.output_dir)
        (folder / RESULTS_FILE).write_text(json.dumps(results, indent=2) + "\n", encoding="utf-8")
        (folder / REPORT_FILE).write_text(local_report + "\n", encoding="utf-8")
        if any(own.commonest for own in unknown):
            (folder / UNKNOWN_WORDS_FILE).write_text(word_list(run.languages, unknown), encoding="utf-8")
        written = {"report": summary, "report_sentences": run.stages.report_sentences, "script": run.script}
        run.state.write(folder, finished=True, **written)
    run.announce()


def _describe_training(run: Run, model: DualModel) -> None:
    """A starting model that no stage has trained keeps its own record."""
    if not (run.starting_model and _same_translators(model, run.starting_model)):
        model.fingerprints = run.fingerprints


def _differences(run: Run, models: dict[str, DualModel]) -> list[str]:
    """For each model that has had the control's steps, all that differed in its training. A gain is theirs together."""
    last, sentences = next(reversed(models)), []
    compared = [(name, CONTROL, "the control") for name in models if name != CONTROL and CONTROL in models]
    compared += [(last, name, f"the control {name}") for name in models if name.startswith(WITHOUT)]
    for name, other, title in compared:
        method, control = run.methods.get(models[name], []), run.methods.get(models[other], [])
        if control and len(method) == len(control):
            found = [
                f"{key} ({ours.get(key, 'the usual')} against {theirs.get(key, 'the usual')})"
                for ours, theirs in zip(method, control, strict=True)
                for key in ours | theirs
                if ours.get(key) != theirs.get(key)
            ]
            found += ["the rows that the filter dropped"] * (other == f"{WITHOUT}filter")
            sentences.append(f"{name} differs from {title} in {', '.join(dict.fromkeys(found)) or 'nothing'}.")
    return sentences


def _notes(run: Run, models: dict[str, DualModel]) -> list[str]:
    """What the table has to be read with."""
    test, first, last = run.corpora.test, next(iter(models)), next(reversed(models))
    notes = [
        f"Scores on {len(test or run.corpora.validation):,} {'test' if test else 'validation'} pairs, from one seed "
        f"({run.arguments.seed}). The p-values cover the choice of sentences, and not that of the seed.",
        *run.corpora.notes,
    ]
    if not run.corpora.has_true_validation:
        notes.append(
            "Without validation pairs, respelt sentences of the related language stood in for them, and any round trip "
            "chose its checkpoint by how well it gives the monolingual text back."
            + " So this run has no true score; give --validation or --test."
            * (not test)
        )
    elif not test:
        notes.append("These same pairs chose the checkpoints and the weights, which flatters them; give --test.")
    if first != last and not first.startswith(WITHOUT) and _same_translators(models[first], models[last]):
        notes.append(f"{last} has the weights of the {first}: it had no steps, or none that were kept.")
    elif not any(name == CONTROL or name.startswith(WITHOUT) for name in models):
        notes.append(f"{last} had more steps than the warm start; give --control to see what it adds itself.")
    return notes + run.state.record.notes + ([GENERATED_NOTICE] if run.statistics.is_generated else [])


def _same_translators(first: DualModel, second: DualModel) -> bool:
    a, b = ([*model.forward_model.parameters(), *model.backward_model.parameters()] for model in (first, second))
    return len(a) == len(b) and all(x.cpu().equal(y.cpu()) for x, y in zip(a, b, strict=True))

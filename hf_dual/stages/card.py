"""The model card of a finished run. It may be published, so it names no local folder and no token."""

import re
from pathlib import Path
from typing import Any

from huggingface_hub import EvalResult

from hf_dual.data import mixing
from hf_dual.evaluation.systems import System
from hf_dual.files import is_hub_id
from hf_dual.models.card import model_card
from hf_dual.models.config import DualConfig
from hf_dual.stages.run import Run
from hf_dual.stages.settings import MODEL_FLAGS, TEXT_FLAGS


def run_card(run: Run, config: DualConfig, report: str, final: System, split: str) -> str:
    texts = {flag: names for flag in TEXT_FLAGS if (names := run.data.names(flag))}
    models = {flag: name for flag in MODEL_FLAGS if (name := getattr(run.model, flag))}
    sizes = {"train": mixing.size(run.corpora.train), "validation": len(run.corpora.validation)}
    sizes |= {"test": len(run.corpora.test)} if run.corpora.test else {}
    own = "from the training data" if run.data.train else "generated"
    data = {flag: ", ".join(map(_public, texts[flag])) if flag in texts else own for flag in sizes | texts}
    data |= {flag: f"{data[flag]} ({size:,} pairs)" for flag, size in sizes.items()}

    given = {name: value for name, value in run.journal.entries["settings"].items() if value not in (None, "")}
    settings = given | {flag: _public(name) for flag, name in models.items()}
    settings |= {f"stage {stage}": schedule for stage, schedule in run.schedules.items()}
    sections = [report, "## Data", _table(data), "## Settings", _table(settings)]

    scored_on = _public((texts.get(split) or texts.get("train") or ["generated"])[0])
    results = [
        EvalResult(
            task_type="translation",
            dataset_type=scored_on if is_hub_id(scored_on) else "custom",  # the Hub takes only an id here
            dataset_name=scored_on,
            dataset_config=direction,
            dataset_split=split,
            metric_type=metric,
            metric_value=round(value, 2),
            metric_args={"signature": signature},
        )
        for direction, scores in final.scores.items()
        for metric, value, signature in (
            ("bleu", scores.bleu, scores.bleu_signature),
            ("chrf", scores.chrf, scores.chrf_signature),
        )
    ]
    return model_card(
        config,
        "\n\n".join(sections),
        datasets=_hub_ids([name for names in texts.values() for name in names]),
        base_model=_hub_ids(list(models.values())),
        metrics=["bleu", "chrf"],
        model_name=f"{config.directions[0]} pair",
        eval_results=results,
    )


def _hub_ids(names: list[str]) -> list[str] | None:
    return list(dict.fromkeys(filter(is_hub_id, names))) or None


def _public(name: str) -> str:
    return name if is_hub_id(name) else "::".join(Path(part).name for part in name.split("::"))


def _table(entries: dict[str, Any]) -> str:
    """Each value is a code span, which a bar, a backtick or a line break in it would end."""
    cells = {name: re.sub(r"[`\r\n]", " ", str(value).replace("|", "/")) for name, value in entries.items()}
    return "\n".join(["| | |", "|---|---|", *(f"| {name} | `{cell}` |" for name, cell in cells.items())])

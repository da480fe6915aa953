"""The model card of a finished run. It may be published, so it has no sentence of the text, no folder and no token."""

import re
from pathlib import Path
from typing import Any

from huggingface_hub import EvalResult

from hf_dual.evaluation.metrics import Figure
from hf_dual.models.config import DualConfig
from hf_dual.plan.flags import MODEL_FLAGS
from hf_dual.runtime.files import is_hub_id
from hf_dual.storage.card import model_card, without_folders


def run_card(
    config: DualConfig,
    report: str,
    scores: dict[str, dict[str, Figure]],
    texts: dict[str, list[str]],
    sizes: dict[str, int],
    settings: Any,
) -> str:
    """`texts` has the names of each flag's corpora, and `sizes` the pairs of the training, validation and test sets."""
    models, split = {flag: name for flag in MODEL_FLAGS if (name := settings.get(flag))}, list(sizes)[-1]
    own = "from the training data" if "train" in texts else "generated"
    data = {flag: ", ".join(map(_public, texts[flag])) if flag in texts else own for flag in sizes | texts}
    data |= {flag: f"{data[flag]} ({size:,} pairs)" for flag, size in sizes.items()}
    shown = {name: without_folders(name, str(value)) for name, value in settings.items() if value not in (None, "")}
    shown |= {flag: _public(name) for flag, name in models.items()}
    sections = [report, "## Data", _table(data), "## Settings", _table(shown)]

    scored_on = _public((texts.get(split) or texts.get("train") or ["generated"])[0])
    results = [
        EvalResult(
            task_type="translation",
            dataset_type=scored_on if is_hub_id(scored_on) else "custom",  # the Hub takes only an id here
            dataset_name=scored_on,
            dataset_config=direction,
            dataset_split=split,
            metric_type=metric,
            metric_value=round(figures[metric].score, 2),
            metric_args={"signature": figures[metric].signature},
        )
        for direction, figures in scores.items()
        for metric in ("bleu", "chrf")
    ]
    return model_card(
        config,
        "\n\n".join(sections),
        datasets=_hub_ids([name for names in texts.values() for name in names]),
        base_model=_hub_ids(list(models.values())),
        metrics=["bleu", "chrf"],
        model_name=f"{config.directions[0]} model",
        eval_results=results if split == "test" else None,  # the Hub shows these without the report's remarks
    )


def _hub_ids(names: list[str]) -> list[str] | None:
    return list(dict.fromkeys(filter(is_hub_id, names))) or None


def _public(name: str) -> str:
    return name if is_hub_id(name) else "::".join(Path(part).name for part in name.split("::"))


def _table(entries: dict[str, Any]) -> str:
    """Each value is a code span, which a bar, a backtick or a line break in it would end."""
    cells = {name: re.sub(r"[`\r\n]", " ", str(value).replace("|", "/")) for name, value in entries.items()}
    return "\n".join(["| | |", "|---|---|", *(f"| {name} | `{cell}` |" for name, cell in cells.items())])

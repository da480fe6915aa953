"""The report of a finished run: Markdown and its pictures. The model card shows all of it but the quotations."""

import html
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from hf_dual.evaluation.systems import DUAL_INFERENCE, System
from hf_dual.reporting import figures
from hf_dual.storage.names import FIGURES_FOLDER

# What Markdown, or a page's formula renderer, could act on.
_ENTITIES = {mark: f"&#{ord(mark)};" for mark in "\\`*_~[]{}|$#@"}
_CHANGES = "## What dual inference changed"
_LONGEST = 400  # characters of a sentence that are shown


class Report(NamedTuple):
    text: str
    figures: dict[str, bytes]  # by their paths in the text


def draw(stages: dict[str, Any], plain_rows: Sequence[System], curves: dict[str, Any]) -> Report:
    """The sections with pictures. `stages` has each one's first step and its logs, and `curves` are those of tuning."""
    metric = next((curve.get("metric", "BLEU") for curve in curves.values()), "")
    pictures = {
        ("Learning curves", "learning-curves"): figures.learning_curves(stages),
        ("The duality gap", "gap"): figures.gap_distributions({row.name: row.gaps for row in plain_rows}),
        (f"{metric} against α", "alpha"): figures.bleu_against_alpha(curves),
    }
    sections, files = [], {}
    for (title, name), picture in pictures.items():
        if picture:
            files[path := f"{FIGURES_FOLDER}/{name}.png"] = picture
            sections += [f"## {title}", f"![{title}]({path})"]
    return Report("\n\n".join(sections), files)


def run_report(overview: str, scores: str, rows: Sequence[System], pictures: Report) -> Report:
    """It quotes no sentence. `rows` are those of the saved model."""
    text = "\n\n".join([overview, "## Scores", scores, pictures.text])
    return Report(with_changes(text, rows, shown=0), pictures.figures)


def with_changes(report: str, rows: Sequence[System], shown: int) -> str:
    """Ending on what dual inference changed in one model's `rows`, with `shown` translations of each direction."""
    sections = [report.partition(_CHANGES)[0].rstrip()]
    for before, after in pairwise(rows):
        if after.adds == DUAL_INFERENCE:
            sections += [_CHANGES, *(_changes(before, after, way, shown) for way in before.outputs)]
    return "\n\n".join(sections)


def as_text(sentence: str) -> str:
    """For a block of HTML in Markdown, where it shows as it is and does nothing."""
    line = " ".join(sentence.split())
    return "".join(_ENTITIES.get(mark) or html.escape(mark) for mark in line[:_LONGEST] + "…" * (len(line) > _LONGEST))


def _changes(plain: System, reranked: System, direction: str, shown: int) -> str:
    """The first ones, so that they are not picked to flatter."""
    before, sources = plain.outputs[direction], plain.outputs[direction].sources
    rows = zip(sources, before.translations, reranked.outputs[direction].translations, before.references, strict=True)
    changed = [row for row in rows if row[1] != row[2]]
    summary = f"{direction}: {len(changed):,} of {len(sources):,} translations."
    if not changed[:shown]:
        return summary
    searched = "With the lexicon" if plain.adds else "Plain beam search"
    lines = [f"<tr><th>Source</th><th>{searched}</th><th>Dual inference</th><th>Reference</th></tr>"]
    lines += ["<tr>" + "".join(f"<td>{as_text(text)}</td>" for text in row) + "</tr>" for row in changed[:shown]]
    return "\n".join([f"{summary} These are the first.", "", "<table>", *lines, "</table>"])

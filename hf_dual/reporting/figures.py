"""The pictures of a run's report, as PNG bytes. Each function gives None where there is nothing to draw."""

import io
from collections.abc import Mapping, Sequence
from statistics import fmean, pstdev
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from hf_dual.evaluation.tuning import AlphaCurves

Logs = Sequence[Mapping[str, float]]

# Okabe and Ito's, which colour-blind readers can tell apart.
_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00")


def learning_curves(stages: Mapping[str, tuple[float, Logs]]) -> bytes | None:
    """`stages` gives for each name the steps that came before it, and its logs."""
    panels = {
        "−log P of a pair, both ways": (("log_p_y_given_x", "log_p_x_given_y"), -1),
        "mean gap²": (("gap_squared",), 1),
        "BLEU, mean of both ways": (("bleu",), 1),
    }
    lines = {
        (title, number, name, prefix): points
        for title, (keys, sign) in panels.items()
        for number, (name, (start, logs)) in enumerate(stages.items())
        for prefix in ("", "eval_")
        if (
            points := [
                (start + row["step"], sign * sum(row[prefix + key] for key in keys))
                for row in logs
                if prefix + keys[0] in row
            ]
        )
    }
    if not (titles := list(dict.fromkeys(title for title, *_ in lines))):
        return None
    figure, axes = _panels(titles, "step")
    for (title, number, name, prefix), points in lines.items():
        style: dict[str, Any] = {"marker": "o"} if prefix else {"marker": ".", "linestyle": ":", "alpha": 0.7}
        label = f"{name}, {'validation' if prefix else 'training'}"
        axes[title].plot(*zip(*points, strict=True), color=_colour(number), label=_literal(label), **style)
        axes[title].xaxis.set_major_locator(MaxNLocator(5, integer=True))
    return _png(figure)


def gap_distributions(gaps: Mapping[str, Sequence[float]]) -> bytes | None:
    if not (values := [gap for some in gaps.values() for gap in some]):
        return None
    figure, axes = _panels(["The duality gap of the scored pairs"], "gap in nats; the outer bins hold the rest", 7)
    (panel,) = axes.values()
    low, high = np.quantile(values, [0.005, 0.995])
    edges = list(np.linspace(low - 0.5, high + 0.5, 41))
    for number, (name, some) in enumerate(gaps.items()):
        if some:
            label = _literal(f"{name}: mean {fmean(some):.1f}, deviation {pstdev(some):.1f}")
            panel.hist(np.clip(some, low, high), edges, histtype="step", lw=1.6, color=_colour(number), label=label)
    panel.axvline(0, color="grey", linewidth=0.8)
    panel.set_ylabel("pairs")
    return _png(figure)


def bleu_against_alpha(curves: Mapping[str, AlphaCurves]) -> bytes | None:
    if not curves:
        return None
    titles = [f"Validation {curve.get('metric', 'BLEU')}, {direction}" for direction, curve in curves.items()]
    figure, axes = _panels(titles, "α; 1 is the forward model alone")
    for panel, curve in zip(axes.values(), curves.values(), strict=True):
        panel.axhline(curve["plain"], color="grey", linestyle="--", label="plain beam search")
        panel.plot(curve["alphas"], curve["two_terms"], marker=".", color=_colour(0), label="α alone")
        if curve["tuned"] != curve["two_terms"]:
            label = "with the tuned LM and length terms"
            panel.plot(curve["alphas"], curve["tuned"], marker=".", color=_colour(1), label=label)
        if (alpha := curve["chosen"]) is not None:
            panel.plot(alpha, curve["tuned"][curve["alphas"].index(alpha)], "k*", markersize=11, label="chosen")
    return _png(figure)


def _panels(titles: Sequence[str], x_label: str, width: float = 4.2) -> tuple[Figure, dict[str, Axes]]:
    figure = Figure(figsize=(max(7, width * len(titles)), 4), layout="constrained")
    axes = dict(zip(titles, figure.subplots(1, len(titles), squeeze=False)[0], strict=True))
    for title, panel in axes.items():
        panel.set(title=title, xlabel=x_label)
        panel.grid(alpha=0.25)
    return figure, axes


def _png(figure: Figure) -> bytes:
    entries = {str(line.get_label()): line for panel in figure.axes for line in panel.get_legend_handles_labels()[0]}
    columns = 2 if len(figure.axes) == 1 else 3 if len(entries) > 4 else 4
    figure.legend(entries.values(), entries, loc="outside lower center", ncols=columns, frameon=False)
    figure.savefig(picture := io.BytesIO(), format="png", dpi=100, metadata={"Software": None})
    return picture.getvalue()


def _colour(number: int) -> str:
    return _COLOURS[number % len(_COLOURS)]


def _literal(label: str) -> str:
    """matplotlib reads what stands between two dollar signs as a formula."""
    return label.replace("$", r"\$")

"""The results tables, in Markdown that also reads well on a terminal."""

from collections.abc import Sequence

from hf_dual.evaluation.significance import LEVEL, Comparison
from hf_dual.evaluation.systems import System
from hf_dual.inference.rules import Weights

_METRICS = {"bleu": "BLEU", "chrf": "chrF"}


def format_table(comparison: Comparison) -> str:
    systems = comparison.systems
    columns = [(direction, metric) for direction in systems[0].scores for metric in _METRICS]
    header = ["", *(f"{_METRICS[metric]} {direction}" for direction, metric in columns)]
    scores, uncertainties = [[*header, "mean gap²", "decoding"]], [header]
    for system in systems:
        gap = "" if system.gap_squared is None else f"{system.gap_squared:.1f}"
        values = (f"{getattr(system.scores[direction], metric):.2f}" for direction, metric in columns)
        scores.append([system.name, *values, gap, _decoding(system, list(systems[0].scores))])
        uncertainties.append([system.name, *(_uncertainty(system, *column) for column in columns)])
    signatures = [
        f"- {direction}: `BLEU|{scores.bleu_signature}`, `chrF2|{scores.chrf_signature}`"
        for direction, scores in systems[0].scores.items()
    ]
    heading = f"95% confidence intervals from {comparison.resamples:,} resamples of the sentences"
    if len(systems) > 1:
        heading += f", and paired p-values against {comparison.baseline} (* is below {LEVEL})"
    parts = [
        _aligned(scores),
        f"{heading}:",
        _aligned(uncertainties),
        "\n".join(["sacreBLEU signatures:", *signatures]),
    ]
    return "\n\n".join(parts)


def _decoding(system: System, directions: Sequence[str]) -> str:
    weights = [system.weights[direction] for direction in directions]
    if weights == [None, None]:
        return f"beam {system.num_beams}"
    return "beam {}, α {}, β {}".format(system.num_beams, *(Weights(**one) if one else "off" for one in weights))


def _uncertainty(system: System, direction: str, metric: str) -> str:
    interval, p = (getattr(system.uncertainty[direction], f"{metric}_{name}") for name in ("ci", "p"))
    return f"± {interval:.2f}" + ("" if p is None else f", p {p:.3f}{'*' * (p < LEVEL)}")


def _aligned(rows: list[list[str]]) -> str:
    rows = [[cell.replace("|", "\\|") for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in rows)

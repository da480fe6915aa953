"""The results tables, in Markdown that also reads well on a terminal."""

from collections.abc import Sequence

from hf_dual.decoding.rules import LEXICON_ALONE, Weights
from hf_dual.evaluation.measures import Figure
from hf_dual.evaluation.significance import FEWEST_SENTENCES, LEVEL, Comparison
from hf_dual.evaluation.systems import System

_SIGNED = {"bleu": "BLEU", "chrf": "chrF2", "chrf++": "chrF2++", "ter": "TER"}  # as sacrebleu calls them


def format_table(comparison: Comparison) -> str:
    systems = comparison.systems
    columns = [(direction, measure) for direction in systems[0].scores for measure in comparison.measures]
    header = ["", *(f"{measure.label} {direction}" for direction, measure in columns)]
    scores, uncertainties = [[*header, "mean gap²", "decoding"]], [header]
    for system, figures in zip(systems, comparison.figures, strict=True):
        gap = "" if system.gap_squared is None else f"{system.gap_squared:.1f}"
        row = [figures[direction][measure.name] for direction, measure in columns]
        digits = [2 if figure.signature else 4 for figure in row]  # a module's scores often lie between 0 and 1
        values = (f"{figure.score:.{places}f}" for figure, places in zip(row, digits, strict=True))
        scores.append([system.name, *values, gap, _decoding(system, list(systems[0].scores))])
        uncertainties.append([system.name, *map(_uncertainty, row, digits)])
    signatures = [
        f"- {direction}: "
        + ", ".join(f"`{_SIGNED[name]}|{figure.signature}`" for name, figure in figures.items() if figure.signature)
        for direction, figures in comparison.figures[0].items()
    ]
    heading = f"95% confidence intervals from {comparison.resamples:,} resamples of the sentences"
    is_enough = len(next(iter(systems[0].outputs.values())).references) >= FEWEST_SENTENCES
    if len(systems) > 1:
        heading += f", and paired p-values against {comparison.baseline} (* is below {LEVEL})"
    too_few = f"With fewer than {FEWEST_SENTENCES} sentences, any difference may be chance."
    parts = [
        aligned(scores),
        *([f"{heading}:", aligned(uncertainties)] if is_enough else [too_few]),
        "\n".join(["sacreBLEU signatures:", *signatures]),
    ]
    return "\n\n".join(parts)


def _decoding(system: System, directions: Sequence[str]) -> str:
    weights = [system.weights[direction] for direction in directions]
    if not any(weights):
        return f"beam {system.num_beams}" if system.num_beams else "given"
    if all(one == LEXICON_ALONE.stored() for one in weights):
        return f"beam {system.num_beams}, hints"
    rules = (
        f"{letter} {Weights.from_stored(one) if one else 'off'}" for letter, one in zip("αβ", weights, strict=False)
    )
    return ", ".join([f"beam {system.num_beams}", *rules])


def _uncertainty(figure: Figure, places: int) -> str:
    return f"± {figure.ci:.{places}f}" + ("" if figure.p is None else f", p {figure.p:.3f}{'*' * (figure.p < LEVEL)}")


def aligned(rows: list[list[str]]) -> str:
    rows = [[cell.replace("|", "\\|") for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in rows)

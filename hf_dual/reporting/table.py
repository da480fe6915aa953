"""The results tables, in Markdown that also reads well on a terminal."""

from hf_dual.evaluation.metrics import Figure
from hf_dual.evaluation.significance import FEWEST_SENTENCES, LEVEL, Comparison
from hf_dual.evaluation.systems import System

_SIGNED = {"bleu": "BLEU", "chrf": "chrF2", "chrf++": "chrF2++", "ter": "TER"}  # as sacrebleu calls them


def format_table(comparison: Comparison) -> str:
    systems = comparison.systems
    columns = [(direction, metric) for direction in systems[0].outputs for metric in comparison.measures]
    header = ["", *(f"{metric.label} {direction}" for direction, metric in columns)]
    scores, uncertainties = [[*header, "mean gap²", "decoding"]], [header]
    for system, figures in zip(systems, comparison.figures, strict=True):
        gap = "" if system.gap_squared is None else f"{system.gap_squared:.1f}"
        row = [figures[direction][metric.name] for direction, metric in columns]
        digits = [2 if figure.signature else 4 for figure in row]  # a module's scores often lie between 0 and 1
        values = (f"{figure.score:.{places}f}" for figure, places in zip(row, digits, strict=True))
        scores.append([system.name, *values, gap, _decoding(system)])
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


def _decoding(system: System) -> str:
    """α is the weight of the first direction's own log-probability, and β that of the second's."""
    rankers = [str(ranker) for ranker in system.rankers.values()]
    if set(rankers) <= {"off"} or set(rankers) == {"lexicon"}:
        return f"beam {system.num_beams}" + ", lexicon" * ("lexicon" in rankers) if system.num_beams else "given"
    return ", ".join([f"beam {system.num_beams}", *map(" ".join, zip("αβ", rankers, strict=False))])


def _uncertainty(figure: Figure, places: int) -> str:
    return f"± {figure.ci:.{places}f}" + ("" if figure.p is None else f", p {figure.p:.3f}{'*' * (figure.p < LEVEL)}")


def aligned(rows: list[list[str]]) -> str:
    rows = [[cell.replace("|", "\\|") for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in rows)

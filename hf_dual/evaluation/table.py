"""The results table, in Markdown that also reads well on a terminal."""

from collections.abc import Sequence

from hf_dual.evaluation.systems import System
from hf_dual.inference.rules import Weights


def format_table(systems: Sequence[System]) -> str:
    directions = list(systems[0].scores)
    rows = [["", *(f"{metric} {direction}" for direction in directions for metric in ("BLEU", "chrF"))]]
    rows[0] += ["mean gap²", "decoding"]
    for system in systems:
        scores = [system.scores[direction] for direction in directions]
        weights = [system.weights[direction] for direction in directions]
        decoding = f"beam {system.num_beams}"
        if weights != [None, None]:
            decoding += ", α {}, β {}".format(*(Weights(**weight) if weight else "off" for weight in weights))
        gap = "" if system.gap_squared is None else f"{system.gap_squared:.1f}"
        rows.append([system.name, *(f"{value:.2f}" for s in scores for value in (s.bleu, s.chrf)), gap, decoding])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    lines = ["| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in rows]
    signatures = [
        f"- {direction}: `BLEU|{scores.bleu_signature}`, `chrF2|{scores.chrf_signature}`"
        for direction, scores in systems[0].scores.items()
    ]
    return "\n".join([*lines, "", "sacreBLEU signatures:", *signatures])

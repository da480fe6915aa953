"""Noticing that a direction has degenerated, as one that is trained on its own output can."""

from collections.abc import Mapping, Sequence


def symptoms(sources: Sequence[str], outputs: Sequence[str]) -> dict[str, float]:
    grams = [[output[start : start + 6] for start in range(len(output) - 5)] for output in outputs]
    return {
        "length_ratio": sum(map(len, outputs)) / max(1, sum(map(len, sources))),  # in characters
        "repetition": sum(len(some) - len(set(some)) for some in grams) / max(1, sum(map(len, grams))),
        "distinct": len(set(outputs)) / len(set(sources)),
        "copied": sum(map(str.__eq__, sources, outputs)) / len(sources),
    }


def diagnosis(start: Mapping[str, float], now: Mapping[str, float]) -> str | None:
    """In words, how `symptoms` and `bleu` show a collapse since the start, or None."""
    signs = {
        "less than half as long as at the start": now["length_ratio"] < 0.5 * start["length_ratio"],
        "full of repetitions": now["repetition"] > start["repetition"] + 0.3,
        "more than twice as long as at the start": now["length_ratio"] > 2 * max(start["length_ratio"], 0.5),
        "the same for different inputs": now["distinct"] < 0.5 * start["distinct"],
        "copies of the input": now["copied"] > start["copied"] + 0.3,
        "worth less than half the BLEU that they began with": start["bleu"] > 5 and now["bleu"] < 0.5 * start["bleu"],
    }
    return next((sign for sign, present in signs.items() if present), None)

"""Scoring `translate` against the bare decoder, and turning off each rule of the text layer that does harm."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hf_dual.data.mixing import evenly_spaced
from hf_dual.data.request import SentencePair
from hf_dual.decoding.decoder import Decoder
from hf_dual.evaluation import tuning
from hf_dual.evaluation.metrics import CHRF, Metric, Output
from hf_dual.models.base import BaseDualModel
from hf_dual.runtime.processes import map_shared
from hf_dual.text.rules import Rule
from hf_dual.text.translator import LineTranslator

_MOST_SENTENCES = 400
_FEWEST_HARMED = 3  # lines more than a rule has helped, or else its loss is chance


def translated(decoder: Decoder, lines: Sequence[str], rules_off: Sequence[str] | None) -> list[str]:
    """Through the text layer with these rules off, or with None by the bare decoder."""
    if rules_off is None:
        return [best.text for (best,) in map_shared(decoder.translate, lines)]
    translator = LineTranslator(decoder, rules_off=rules_off)
    return list(map_shared(lambda some: [line.text for line in translator.translate(some)], lines))


def check_rules(
    model: BaseDualModel, validation: Sequence[SentencePair], metric: Metric, cache: Any = None
) -> list[str]:
    """Put the rules that lose into the dual model's config. One that is off stays so unless it wins.

    Gives a sentence about each direction.
    """
    findings, stored, validation = [], {}, evenly_spaced(validation, tuning.MOST_SENTENCES)  # which are in the cache
    for direction, sources, references in model.by_direction(evenly_spaced(validation, _MOST_SENTENCES)):
        # A rule changes few sentences, and the cache spares the others a second search.
        decoder, off = (
            replace(Decoder.open(model, direction.target_lang), cache={} if cache is None else cache),
            list[str](),
        )
        was_off = model.config.rules_off.get(direction.label, ())
        bare = Output(direction.target_lang, sources, references, translated(decoder, sources, None))
        best = with_all = replace(bare, translations=translated(decoder, sources, off))
        for rule in Rule:
            without = replace(bare, translations=translated(decoder, sources, [*off, rule]))
            if _is_better(without, best, metric) or (rule in was_off and not _is_better(best, without, metric)):
                best, off = without, [*off, rule.value]

        finding = (
            f"Into {direction.target_lang}, translate has {metric.score(with_all):.2f} {metric.label} on "
            f"{len(sources):,} validation lines, and the bare decoder {metric.score(bare):.2f}."
        )
        if off:
            stored[direction.label] = off
            finding += f" Its rules for {' and '.join(off)} did harm and are off, which gives {metric.score(best):.2f}."
        findings.append(finding)
    model.config.rules_off = stored
    return findings


def _is_better(first: Output, second: Output, metric: Metric) -> bool:
    if first == second or metric.sign * (metric.score(first) - metric.score(second)) <= 0:
        return False
    ours, theirs = (CHRF.from_statistics(CHRF.statistics(output)) for output in (first, second))
    return bool(np.sign(ours - theirs).sum() >= _FEWEST_HARMED)

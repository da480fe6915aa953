"""Splitting an input that is longer than a model's positions, and joining the translations again."""

import re
from collections.abc import Sequence

from hf_dual.decoding.rules import Hypothesis
from hf_dual.models.texts import TextDirection

_SENTENCE_END = re.compile(r"(?<=[.!?؟।])\s+|(?<=[。！？])")
# Text without sentence ends is halved until it is about as long as the sentences that models are trained on.
_SEGMENT_TOKENS = 64


def split_to_fit(direction: TextDirection, text: str) -> list[str]:
    """The sentences of `text`, long ones in parts, so that each fits the model. Only white space is lost."""
    limit = min(direction.max_source_length, _SEGMENT_TOKENS + len(direction.encode_sources([""])[0]))
    pending = [sentence.strip() for sentence in reversed(_SENTENCE_END.split(text)) if sentence.strip()]
    segments = []
    while pending:
        segment = pending.pop()
        if len(segment) == 1 or len(direction.encode_sources([segment])[0]) <= limit:
            segments.append(segment)
        else:
            space = segment.rfind(" ", len(segment) // 4, len(segment) // 2 + 1)
            middle = space if space > 0 else len(segment) // 2
            pending += [segment[middle:].strip(), segment[:middle].strip()]
    return segments


def join_segments(ranked: Sequence[list[Hypothesis]]) -> list[Hypothesis]:
    """The hypotheses of one input from those of its segments. Of several segments, or none, there is one, unscored."""
    if len(ranked) == 1:
        return ranked[0]
    return [Hypothesis(" ".join(hypotheses[0].text for hypotheses in ranked if hypotheses[0].text))]

"""Splitting an input that is longer than a model's positions, and joining the translations again."""

import re
from collections.abc import Sequence

from hf_dual.inference.rules import Hypothesis
from hf_dual.models.scorers import Translator

_SENTENCE_END = re.compile(r"(?<=[.!?؟।])\s+|(?<=[。！？])")
# Text without sentence ends is halved until it is about as long as the sentences that models are trained on.
_PIECE_TOKENS = 64


def split_to_fit(translator: Translator, text: str) -> list[str]:
    """The sentences of `text`, long ones in parts, so that each fits the model. Only white space is lost."""
    limit = min(translator.max_length, _PIECE_TOKENS + len(translator.encode_sources([""])[0]))
    pending = [sentence.strip() for sentence in reversed(_SENTENCE_END.split(text)) if sentence.strip()]
    pieces = []
    while pending:
        piece = pending.pop()
        if len(piece) == 1 or len(translator.encode_sources([piece])[0]) <= limit:
            pieces.append(piece)
        else:
            space = piece.rfind(" ", len(piece) // 4, len(piece) // 2 + 1)
            middle = space if space > 0 else len(piece) // 2
            pending += [piece[middle:].strip(), piece[:middle].strip()]
    return pieces


def join_pieces(ranked: Sequence[list[Hypothesis]]) -> list[Hypothesis]:
    """The hypotheses of one input from those of its pieces. Of several pieces, or none, there is one, unscored."""
    if len(ranked) == 1:
        return ranked[0]
    return [Hypothesis(" ".join(hypotheses[0].text for hypotheses in ranked if hypotheses[0].text))]

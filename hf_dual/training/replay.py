"""Replay: a model that is updated on a few new sentences keeps its skill by training on its own translations too."""

import logging

import torch

from hf_dual.data import mixing
from hf_dual.data.mixing import Rows, chunks
from hf_dual.data.request import SentencePair
from hf_dual.data.text import LINE_BREAKS
from hf_dual.decoding.decoder import Decoder
from hf_dual.decoding.ranker import Ranker
from hf_dual.engines.choice import open_engines
from hf_dual.models.base import BaseDualModel
from hf_dual.models.engine import evaluating
from hf_dual.models.scorers import LanguageModel

logger = logging.getLogger(__name__)
_FOR_EACH_NEW, _FEWEST, _MOST = 2, 400, 20_000  # sentences that are replayed


def own_translations(model: BaseDualModel, new_rows: int, seed: int) -> list[SentencePair]:
    """Both sides are the directions' own output. A small language model's sentences would be harmful targets."""
    count, opened, rows = min(max(_FOR_EACH_NEW * new_rows, _FEWEST), _MOST), open_engines(model), list[SentencePair]()
    logger.info(f"So that it keeps its skill, the model makes up {count:,} sentences and translates them.")

    def translated(texts: list[str], lang: str) -> list[str]:
        return [best.text for (best,) in Decoder(opened, lang, Ranker(uses_lexicon=True), num_beams=1).translate(texts)]

    for direction, lm in zip(model.directions, model.lms, strict=False):
        there = translated(_made_up(lm, count // 2, seed), direction.target_lang)
        back = translated(there, direction.source_lang)
        rows += direction.oriented([row for row in zip(back, there, strict=True) if all(row)])
    return rows


def with_replay(rows: Rows, replay: list[SentencePair], share: float) -> Rows:
    """The new rows, repeated until the `replay` is that `share` of all."""
    repeats = max(1, round(len(replay) * (1 - share) / share / mixing.size(rows)))
    return mixing.concatenate(mixing.through(rows, lambda some: (row for row in some for _ in range(repeats))), replay)


def _made_up(lm: LanguageModel, count: int, seed: int) -> list[str]:
    texts = []
    with evaluating(lm), torch.random.fork_rng([lm.device] if lm.device.type == "cuda" else []):
        torch.manual_seed(seed)
        for some in chunks(range(count), 250):
            starts = torch.full((len(some), 1), lm.start, device=lm.device)
            options = {"do_sample": True, "top_k": 200, "max_new_tokens": 40, "pad_token_id": lm.eos}
            for ids in lm.model.generate(starts, attention_mask=torch.ones_like(starts), **options)[:, 1:].tolist():
                if lm.eos in ids:
                    texts.append(LINE_BREAKS.sub(" ", lm.tokenizer.decode(ids[: ids.index(lm.eos)])).strip())
    return [text for text in texts if text and "\ufffd" not in text]

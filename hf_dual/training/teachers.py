"""Letting the better of two systems translate the monolingual text: a direction, or its phrase table.

A weak direction teaches its reverse little but its own errors. A table is literal, yet it loses nothing and knows the
words of the monolingual text, so it makes a better start (Artetxe et al. 2019).
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from transformers import EvalPrediction, TrainerCallback, TrainerState

from hf_dual.evaluation.metrics import score_translations
from hf_dual.models.pair import DualModel
from hf_dual.phrases.decoder import PhraseDecoder
from hf_dual.training.back_translation import BackTranslator


class Teachers(TrainerCallback):
    """It judges from the logs, so a resumed training chooses alike."""

    def __init__(
        self, pair: DualModel, authors: Sequence[BackTranslator], tables: Sequence[PhraseDecoder], hints: bool
    ) -> None:
        self.pair, self.authors, self.hints = pair, authors, hints
        self.tables = {direction.name: table for direction, table in zip(pair.directions, tables, strict=True)}
        self._by_table = cache(lambda name, source: self.tables[name].translate(source)[0].text)

    def metrics(self, texts: EvalPrediction, translate: Callable[..., list[str]]) -> dict[str, float]:
        """The BLEU of both systems, each as it would translate the monolingual text."""
        metrics = {}
        for direction in self.pair.directions:
            name, sources = direction.name, texts.inputs[direction.name]
            own = translate(direction, direction.hinted(sources)) if self.hints else texts.predictions[name]
            for system, written in (("teaching", own), ("table", [self._by_table(name, one) for one in sources])):
                scores = score_translations(written, texts.label_ids[name], direction.target_lang)
                metrics[f"{system}_bleu_{name}"] = scores.bleu
        return metrics

    def on_evaluate(self, args: Any, state: TrainerState, control: Any, **kwargs: Any) -> None:
        for author in self.authors:
            name = author.direction.name
            table, own = f"eval_table_bleu_{name}", f"eval_teaching_bleu_{name}"
            latest = next((logs for logs in reversed(state.log_history) if table in logs), None)
            author.table = self.tables[name] if latest and latest[table] > latest[own] else None

    on_train_begin = on_evaluate

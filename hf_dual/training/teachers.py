"""Letting the better of two systems translate the monolingual text: a direction, or its phrase table.

A weak direction teaches its reverse little but its own errors. A table is literal, yet it loses nothing and knows the
words of the monolingual text, so it makes a better start (Artetxe et al. 2019).
"""

from collections.abc import Callable, Sequence
from typing import Any

from transformers import EvalPrediction, TrainerCallback, TrainerState

from hf_dual.dual_model.model import DualModel
from hf_dual.evaluation.metrics import BLEU, Output
from hf_dual.phrases.decoder import PhraseDecoder
from hf_dual.runtime.speed import gc_disabled
from hf_dual.runtime.workers import spread
from hf_dual.training.back_translation import BackTranslator

_REMEMBERED = 500_000  # translations of one table


class TableTeacher:
    """A table does not change, so it translates a sentence only once."""

    def __init__(self, table: PhraseDecoder) -> None:
        self.table, self.known = table, dict[str, str]()

    def __call__(self, sources: list[str]) -> list[str]:
        if len(self.known) > _REMEMBERED:
            self.known.clear()
        new = [source for source in dict.fromkeys(sources) if source not in self.known]
        with gc_disabled():
            self.known.update(zip(new, spread(self._translate, new), strict=True))
        return [self.known[source] for source in sources]

    def _translate(self, sources: Sequence[str]) -> list[str]:
        return [best.text for (best,) in self.table.translate(sources)]


class Teachers(TrainerCallback):
    """It judges from the logs, so a resumed training chooses alike."""

    def __init__(
        self, model: DualModel, authors: Sequence[BackTranslator], tables: Sequence[PhraseDecoder], uses_lexicon: bool
    ) -> None:
        self.model, self.authors, self.uses_lexicon = model, authors, uses_lexicon
        self.tables = {
            direction.name: TableTeacher(table) for direction, table in zip(model.directions, tables, strict=True)
        }

    def metrics(self, texts: EvalPrediction, translate: Callable[..., list[str]]) -> dict[str, float]:
        """The BLEU of both systems, each as it would translate the monolingual text."""
        metrics = {}
        for direction in self.model.directions:
            name, sources = direction.name, texts.inputs[direction.name]
            own = translate(direction, direction.substituted(sources)) if self.uses_lexicon else texts.predictions[name]
            for system, written in (("teaching", own), ("table", self.tables[name](sources))):
                metrics[f"{system}_bleu_{name}"] = BLEU.score(
                    Output(direction.target_lang, [], texts.label_ids[name], written)
                )
        return metrics

    def on_evaluate(self, args: Any, state: TrainerState, control: Any, **kwargs: Any) -> None:
        for author in self.authors:
            name = author.direction.name
            table, own = f"eval_table_bleu_{name}", f"eval_teaching_bleu_{name}"
            latest = next((logs for logs in reversed(state.log_history) if table in logs), None)
            author.table = self.tables[name] if latest and latest[table] > latest[own] else None

    on_train_begin = on_evaluate

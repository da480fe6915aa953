"""How much text one update of the weights sees, and in how many batches."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from hf_dual.models.scorers import Scorer
from hf_dual.stages.run import Run
from hf_dual.stages.setup.state import BATCHES, TOKENS

logger = logging.getLogger(__name__)

_BATCH_LOGITS = 2**28  # by default; a gigabyte in fp32, of which training holds several copies for each direction


@dataclass(frozen=True)
class Update:
    text_tokens: float  # in one epoch
    text_rows: int
    batches: int  # in one update, as planned, over all processes
    tokens: int  # in each of them
    sentences: int  # likewise, at most
    parts: int  # into which each is cut to save memory

    def steps(self, epochs: float) -> int:
        batches = max(self.text_tokens / self.tokens, self.text_rows / self.sentences)
        return math.ceil(epochs * max(1, batches / self.batches))

    def arguments(self, processes: int) -> dict[str, int]:
        return {
            TOKENS: max(1, self.tokens // self.parts),
            "per_device_train_batch_size": math.ceil(self.sentences / self.parts),
            "gradient_accumulation_steps": math.ceil(self.batches / processes) * self.parts,
        }


def plan_update(run: Run, tokens: float, rows: int, models: Sequence[Scorer], overrides: Any = None) -> Update:
    """For a text of that size. By default the processes share one update, so more of them change no result.

    The plan is that of the run's first start. A budget that was lowered since, or a large vocabulary, cuts each batch
    into parts, which leaves the steps, the learning rate and the comparison with a control as they were.
    """
    first, overrides = run.state.entries["settings"], overrides or {}
    batches, usual = first[BATCHES], run.preset.tokens_per_batch(tokens)
    if "gradient_accumulation_steps" in overrides:
        batches = overrides["gradient_accumulation_steps"] * run.arguments.world_size
    planned = overrides.get(TOKENS, first.get(TOKENS))
    if planned is None:
        planned = math.ceil(usual / batches) if run.state.entries.get("shares_updates") else usual
    elif batches > 1 and planned * batches > 2 * usual and not {"max_steps", "learning_rate"} & run.given.keys():
        logger.warning(
            f"An update has {batches} × {planned:,} tokens, where the default learning rates suit {usual:,}, and the "
            f"default steps are fewer in proportion. Leave out --{TOKENS}, or set the steps and the rates."
        )
    fitting = (run.given | overrides).get(TOKENS) or _BATCH_LOGITS // max(model.vocab_size for model in models)
    sentences = overrides.get("per_device_train_batch_size", run.arguments.per_device_train_batch_size)
    return Update(tokens, rows, batches, planned, sentences, parts=math.ceil(planned / max(1, fitting)))

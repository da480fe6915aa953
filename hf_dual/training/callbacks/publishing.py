"""Pushing a dual model while it trains. The stock methods would push no weights, and all else in the folder."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

from huggingface_hub import CommitInfo
from transformers import TrainerCallback, TrainerState

from hf_dual.runtime.processes import on_main_process
from hf_dual.storage.hub import Destination

logger = logging.getLogger(__name__)


class Publisher(TrainerCallback):
    def __init__(self, trainer: Any) -> None:
        self.trainer = trainer

    def destination(self, **given: Any) -> Destination:
        """That of the `hub_*` arguments, but for what is `given`."""
        own = Destination.of_training(self.trainer.args, self.trainer.args.output_dir)
        given["repo_id"] = self.trainer.hub_model_id
        return replace(own, **{name: value for name, value in given.items() if value is not None})

    def create(self, **given: Any) -> None:
        """A refusal stops the training before it starts; an outage does not."""
        self.trainer.hub_model_id = getattr(on_main_process(self.destination(**given).reserve), "repo_id", None)

    def push(self, folder: Path | None, message: str | None, **given: Any) -> CommitInfo:
        """The dual model in a checkpoint's `folder`, or with None in the trainer's own."""
        created = self.trainer.hub_model_id is not None and given.get("private") is None
        return self.destination(**given).push(folder or Path(self.trainer.args.output_dir), message, created)

    def on_train_begin(self, *args: Any, **kwargs: Any) -> None:
        self.trainer.model.card = None  # its scores are those of weights that are about to change

    def on_save(self, args: Any, state: TrainerState, control: Any, **kwargs: Any) -> None:
        folder = Path(args.output_dir, f"checkpoint-{state.global_step}")
        message = f"Training in progress, step {state.global_step}"
        try:
            if args.push_to_hub and args.hub_strategy == "every_save":
                on_main_process(lambda: bool(self.trainer.signals.received or self.push(folder, message)))
        except OSError as error:
            logger.warning(f"{error}\nTraining goes on.")

    def on_train_end(self, args: Any, state: TrainerState, control: Any, **kwargs: Any) -> None:
        """By now the best weights are loaded, if they are to be."""
        if args.push_to_hub and not self.trainer.signals.received:
            self.trainer.push_to_hub()

"""`push_to_hub` for a trainer of pairs. The stock methods would push no weights, and all else in the folder."""

import logging
from pathlib import Path
from typing import Any

from huggingface_hub import CommitInfo

from hf_dual.models.hub import Destination
from hf_dual.processes import is_main_process, on_main_process
from hf_dual.training.base import SentenceTrainer

logger = logging.getLogger(__name__)


class PublishingTrainer(SentenceTrainer):
    def train(self, *args: Any, **kwargs: Any) -> Any:
        """With `push_to_hub`, it ends by pushing the final weights: the best ones, if they are loaded at the end."""
        self.model.card = None  # its scores are those of weights that are about to change
        output = super().train(*args, **kwargs)
        if self.args.push_to_hub:
            self.push_to_hub()
        return output

    def init_hf_repo(self, token: str | None = None, private: bool | None = None) -> None:
        """A refusal stops the training before it starts; an outage does not."""
        try:
            self.hub_model_id: str | None = on_main_process(self._destination(token, private).create).repo_id
        except OSError as error:
            logger.warning(f"{error} Training goes on.")

    def checkpoint_saved(self, folder: Path) -> None:
        if self.args.push_to_hub and self.args.hub_strategy == "every_save":
            destination, message = self._destination(), f"Training in progress, step {self.state.global_step}"
            try:
                on_main_process(lambda: bool(self._interruption.received or self._push(destination, folder, message)))
            except OSError as error:
                logger.warning(f"{error}\nTraining goes on.")

    def push_to_hub(
        self,
        commit_message: str | None = "End of training",
        token: str | None = None,
        revision: str | None = None,
        private: bool | None = None,
    ) -> CommitInfo | None:
        """Save the pair in `output_dir` and upload it. In any process but the main one this does nothing."""
        if not is_main_process():
            return None
        self._save()
        return self._push(self._destination(token, private, revision), Path(self.args.output_dir), commit_message)

    def _push(self, destination: Destination, folder: Path, message: str | None) -> CommitInfo:
        checked = self.hub_model_id is not None and destination.private == self.args.hub_private_repo
        return destination.push(folder, message, created=checked)

    def _destination(
        self, token: str | None = None, private: bool | None = None, revision: str | None = None
    ) -> Destination:
        own = Destination.of_training(self.args, self.args.output_dir)
        private = own.private if private is None else private
        return Destination(self.hub_model_id or own.repo_id, private, token or own.token, revision or own.revision)

"""Checkpoints that appear whole, and from which a training goes on exactly as if it had never stopped."""

import json
import logging
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from torch import distributed
from transformers.trainer import TRAINER_STATE_NAME
from transformers.trainer_callback import ExportableState

from hf_dual.errors import InputError
from hf_dual.runtime.files import checkpoints_in, creating, discard
from hf_dual.runtime.processes import on_every_process, on_main_process
from hf_dual.training.callbacks import Average

logger = logging.getLogger(__name__)

_RESUME_FILE, _RESUME_VERSION = "resume_state.json", 1  # a file without a version has this one
# A checkpoint is due after so many seconds, or after so many times as long as the last one took, if that is later.
_SECONDS, _TIMES_ITS_COST = 60.0, 50


class Checkpoints:
    """Those of one call of `trainer.train`."""

    def __init__(self, trainer: Any) -> None:
        self.trainer, self.saved_step = trainer, -1
        self._due = time.monotonic() + _SECONDS
        self._passing: Path | None = None  # the latest, if only the clock asked for it

    @property
    def is_due(self) -> bool:
        """A scheduler may kill a launcher so that the training itself gets no signal, and then only time is lost."""
        return self.trainer.args.save_strategy != "no" and time.monotonic() >= self._due

    def save_in_passing(self, output_dir: str) -> None:
        """One that the next checkpoint replaces."""
        if self.saved_step != self.trainer.state.global_step > 0:
            self._passing = self.save_unless_saved(output_dir)

    def restore(self, checkpoint: str | None) -> bool:
        """All that `Trainer` does not restore itself. Gives whether an evaluation is due before the next step."""
        state = self.trainer.state
        for average in self._callbacks(Average):
            average.restore(checkpoint)
        if not checkpoint:
            return self.trainer.evaluates_first and self.trainer.args.eval_strategy != "no"
        folder, self.saved_step = Path(checkpoint), state.global_step
        if (best := folder.with_name(f"checkpoint-{state.best_global_step}")).exists():  # also if the folder has moved
            state.best_model_checkpoint = str(best)
        if not (folder / _RESUME_FILE).exists():  # then the batches before are tokenised again
            return False
        saved = json.loads((folder / _RESUME_FILE).read_text(encoding="utf-8"))
        if saved.get("version", 1) > _RESUME_VERSION:
            raise InputError(f"{folder} is a checkpoint of a later release. Upgrade hf_dual.")
        self.trainer.callback_handler.train_dataloader.restore(saved["loader"])
        return saved["evaluation_owed"]

    def save(self, output_dir: str) -> None:
        """The main process writes for all, so that a checkpoint has one author."""
        trainer, state, started = self.trainer, self.trainer.state, time.monotonic()
        trainer.guard.check_weights()  # a ruined checkpoint would push the last good one out
        folder = Path(output_dir, f"checkpoint-{state.global_step}")
        if state.best_global_step == state.global_step:
            state.best_model_checkpoint = str(folder)
        for callback in (*self._callbacks(ExportableState), trainer.control):
            earlier = state.stateful_callbacks.get(name := type(callback).__name__)
            own = callback.state()
            state.stateful_callbacks[name] = [*earlier, own] if isinstance(earlier, list) else own
        random_states = on_every_process(self._random_state_files)

        def write() -> None:
            with creating(folder) as scratch:
                trainer.save_model(str(scratch), _internal_call=True)
                state.save_to_json(scratch / TRAINER_STATE_NAME)
                if not trainer.args.save_only_model:
                    trainer._save_optimizer_and_scheduler(str(scratch))
                    trainer._save_scaler(str(scratch))
                    for average in self._callbacks(Average):
                        average.save(scratch)
                    saved = {"version": _RESUME_VERSION, "loader": trainer.callback_handler.train_dataloader.state()}
                    saved["evaluation_owed"] = trainer.control.should_evaluate  # if a signal cut it short
                    for files in (*random_states, {_RESUME_FILE: json.dumps(saved).encode()}):
                        for name, content in files.items():
                            (scratch / name).write_bytes(content)
            if self._passing and self._passing not in (folder, Path(state.best_model_checkpoint or folder)):
                discard(self._passing)
            self._rotate(output_dir, keep={folder, Path(state.best_model_checkpoint or folder)})

        with trainer.shards.gathered(trainer.optimizer.optimizer) if trainer.shards else nullcontext():
            on_main_process(write)
        self.saved_step, self._passing, now = state.global_step, None, time.monotonic()
        self._due = now + max(_SECONDS, _TIMES_ITS_COST * (now - started))

    def save_unless_saved(self, output_dir: str) -> Path:
        if self.saved_step != (step := self.trainer.state.global_step):
            self.save(output_dir)
        return Path(output_dir, f"checkpoint-{step}")

    def finish(self, output_dir: str) -> None:
        """With room for one checkpoint `Trainer` would now delete all but the best, in a way that can leave a half."""
        self.trainer.guard.check_weights()  # no later loss would reveal that the very last update ruined them
        if self.trainer.args.should_save and (best := self.trainer.state.best_model_checkpoint):
            self._rotate(output_dir, keep={Path(best)})

    def load_best(self) -> None:
        trainer, state = self.trainer, self.trainer.state
        if state.best_global_step != state.global_step:
            logger.info(f"Keeping the weights of step {state.best_global_step}, which validated best.")
            on_main_process(lambda: trainer.load_weights(state.best_model_checkpoint))
            for weight in trainer.model.parameters() if trainer.args.world_size > 1 else ():
                distributed.broadcast(weight.data, src=0)  # the other machines need not see the folder

    def _rotate(self, output_dir: str, keep: set[Path]) -> None:
        """Discard the oldest checkpoints beyond the limit. The stock `rotate_checkpoints` can leave half of one."""
        if (limit := self.trainer.args.save_total_limit or 0) > 0:
            found = sorted(checkpoints_in(output_dir), key=lambda path: path.stat().st_mtime_ns)
            for path in [path for path in found if path not in keep][: max(0, len(found) - limit)]:
                discard(path)

    def _callbacks(self, kind: type) -> list[Any]:
        return [callback for callback in self.trainer.callback_handler.callbacks if isinstance(callback, kind)]

    def _random_state_files(self) -> dict[str, bytes]:
        with tempfile.TemporaryDirectory() as folder:
            self.trainer._save_rng_state(folder)
            return {path.name: path.read_bytes() for path in Path(folder).iterdir()}

"""Checkpoints that appear whole, are written before a signal takes effect, and resume exactly."""

import json
import logging
import re
import tempfile
from pathlib import Path
from typing import Any

from torch import Tensor, distributed, nn
from transformers import Seq2SeqTrainer
from transformers.trainer import TRAINER_STATE_NAME
from transformers.trainer_callback import ExportableState

from hf_dual.errors import AbandonedError
from hf_dual.files import creating, discard
from hf_dual.processes import on_every_process, on_main_process
from hf_dual.training.averaging import Average, CheckpointAverage
from hf_dual.training.interruption import Interruption, stop

logger = logging.getLogger(__name__)

_RESUME_FILE = "resume_state.json"


def checkpoint_folder(output_dir: str | Path, step: int) -> Path:
    return Path(output_dir) / f"checkpoint-{step}"


def checkpoints_in(output_dir: str | Path) -> list[Path]:
    """By step. Each is whole, since it gets its name only once it is written."""
    found = [path for path in Path(output_dir).glob("checkpoint-*") if re.fullmatch(r"checkpoint-\d+", path.name)]
    return sorted(found, key=lambda path: int(path.name.partition("-")[2]))


def rotate(output_dir: str | Path, limit: int | None, keep: set[Path]) -> None:
    """Discard the oldest checkpoints beyond `limit`, but none of `keep`."""
    if limit and limit > 0:
        found = sorted(checkpoints_in(output_dir), key=lambda path: path.stat().st_mtime_ns)
        for path in [path for path in found if path not in keep][: max(0, len(found) - limit)]:
            discard(path)


class ResumableTrainer(Seq2SeqTrainer):
    evaluates_first = False  # unlike `eval_on_start`, this lets the starting weights be the best checkpoint

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._interruption = Interruption()
        self.add_callback(CheckpointAverage(self.model))
        self._saved_step = -1
        self._evaluation_owed = False  # for the step of the checkpoint, since a signal cut it short

    def load_weights(self, checkpoint: str) -> None:
        raise NotImplementedError

    def check_weights(self) -> None:
        """Raise if the weights are not fit to be saved."""
        raise NotImplementedError

    def should_stop(self) -> bool:
        """Whether the last evaluation showed a failure, which ends the training and is never the best."""
        return False

    def checkpoint_saved(self, folder: Path) -> None:
        """Called in every process."""

    def train(self, *args: Any, **kwargs: Any) -> Any:
        """As the stock method, but SIGTERM and Ctrl-C end the current step and save a checkpoint first."""
        self._saved_step, self._evaluation_owed = -1, self.evaluates_first and self.args.eval_strategy != "no"
        with self._interruption.deferred():
            return super().train(*args, **kwargs)

    # Private methods of `Trainer`.

    def _prepare_for_training(self, max_steps: int, train_dataloader: Any, resume_from_checkpoint: str | None) -> Any:
        """Restore the loader too, and find the best checkpoint also if the folder has moved."""
        for average in self._averages():
            average.restore(resume_from_checkpoint)
        if resume_from_checkpoint:
            folder = Path(resume_from_checkpoint)
            if (folder / _RESUME_FILE).exists():  # without it, the batches before are tokenised again
                saved = json.loads((folder / _RESUME_FILE).read_text(encoding="utf-8"))
                train_dataloader.restore(saved["loader"])
                self._evaluation_owed = saved["evaluation_owed"]
            step = self.state.best_global_step
            if step is not None and (best := checkpoint_folder(folder.parent, step)).exists():
                self.state.best_model_checkpoint = str(best)
        return super()._prepare_for_training(max_steps, train_dataloader, resume_from_checkpoint)

    def _run_epoch(self, **kwargs: Any) -> None:
        """Resumed from the checkpoint of the last step, the stock method would take one step more."""
        if self._evaluation_owed:
            self._load_rng_state(kwargs["resume_from_checkpoint"])  # since the checkpoint is written again
            self._evaluation_owed, self.control.should_evaluate = False, True
            self.control.should_save = bool(kwargs["resume_from_checkpoint"])
            names = ("model", "trial", "epoch", "ignore_keys_for_eval", "start_time")
            self._maybe_log_save_evaluate(self._tr_loss, None, *(kwargs[name] for name in names))
        if self.state.global_step < self.state.max_steps and not self.should_stop():
            super()._run_epoch(**kwargs)
        else:
            self.control.should_training_stop = True

    def _maybe_log_save_evaluate(
        self, tr_loss: Tensor, grad_norm: Any, model: nn.Module, trial: Any, *args: Any, **kwargs: Any
    ) -> None:
        """This ends every step. If any process has had a signal, all save and stop."""
        try:
            super()._maybe_log_save_evaluate(tr_loss, grad_norm, model, trial, *args, **kwargs)
        except AbandonedError:
            self._evaluation_owed, self._saved_step = True, -1
        if number := max(on_every_process(lambda: self._interruption.received)):
            if self._saved_step != self.state.global_step:
                self._save_checkpoint(model, trial)
            logger.warning(f"Stopped by a signal. Training can go on from {self._checkpoint(trial)}.")
            stop(number)

    def _evaluate(self, *args: Any, **kwargs: Any) -> dict[str, float]:
        """Do not decode with ruined weights, nor after a signal: a launcher waits only seconds before it kills."""
        self.check_weights()
        with self._interruption.abandoning(self.model):
            return super()._evaluate(*args, **kwargs)

    def _determine_best_metric(self, metrics: dict[str, float], trial: Any) -> bool:
        """Of equals the later is best, and the best is saved even between two saving steps."""
        if self.should_stop():
            return False
        name = f"eval_{(self.args.metric_for_best_model or '').removeprefix('eval_')}"
        if name in metrics and metrics[name] == self.state.best_metric:
            self.state.best_metric = None
        is_best = super()._determine_best_metric(metrics, trial)
        if is_best and self.args.load_best_model_at_end and self.state.best_global_step == self.state.global_step:
            self.control.should_save = True
        return is_best

    def _save_checkpoint(self, model: nn.Module, trial: Any) -> None:
        """The stock method writes in place, so that a crash leaves half a checkpoint as the newest."""
        self.check_weights()  # a ruined checkpoint would push the last good one out
        state, folder = self.state, self._checkpoint(trial)
        if state.best_global_step == state.global_step:
            state.best_model_checkpoint = str(folder)
        for callback in (*self.callback_handler.callbacks, self.control):
            if isinstance(callback, ExportableState):
                if isinstance(state.stateful_callbacks.get(name := type(callback).__name__), list):
                    state.stateful_callbacks[name].append(callback.state())
                else:
                    state.stateful_callbacks[name] = callback.state()
        random_states = on_every_process(self._random_state_files)

        def write() -> None:
            with creating(folder) as scratch:
                self._save(str(scratch))
                if not self.args.save_only_model:
                    self._save_optimizer_and_scheduler(str(scratch))
                    self._save_scaler(str(scratch))
                    for average in self._averages():
                        average.save(scratch)
                    for name, content in (entry for files in random_states for entry in files.items()):
                        (scratch / name).write_bytes(content)
                    loader = self.callback_handler.train_dataloader.state()
                    saved = {"loader": loader, "evaluation_owed": self._evaluation_owed}
                    (scratch / _RESUME_FILE).write_text(json.dumps(saved), encoding="utf-8")
                state.save_to_json(scratch / TRAINER_STATE_NAME)
            rotate(folder.parent, self.args.save_total_limit, {folder, Path(state.best_model_checkpoint or folder)})

        on_main_process(write)
        self._saved_step = state.global_step
        self.checkpoint_saved(folder)

    def _save(self, output_dir: str | None = None, state_dict: Any = None) -> None:
        """Save the model's own folders, without the pickle of the arguments that the stock method adds."""
        if self.args.should_save:
            self.model.save_pretrained(output_dir or self.args.output_dir)

    def _load_from_checkpoint(self, resume_from_checkpoint: str, model: nn.Module | None = None) -> None:
        """The stock method finds no weights in subfolders, and raises."""
        self.load_weights(resume_from_checkpoint)

    def _load_best_model(self) -> None:
        """The stock method finds no weights in subfolders, and silently keeps the last ones."""
        if self.state.best_global_step == self.state.global_step:
            return
        logger.info(f"Keeping the weights of step {self.state.best_global_step}, which validated best.")
        on_main_process(lambda: self.load_weights(self.state.best_model_checkpoint))
        if self.args.world_size > 1:  # the other machines need not see the folder
            for parameter in self.model.parameters():
                distributed.broadcast(parameter.data, src=0)

    def _finalize_training(self, trial: Any, *args: Any, **kwargs: Any) -> Any:
        """With room for one checkpoint the stock method deletes all but the best, in a way that can leave a half."""
        self.check_weights()  # no later loss would reveal that the very last update ruined them
        if self.args.should_save and self.args.save_total_limit == 1 and self.state.best_model_checkpoint:
            rotate(self._get_output_dir(trial), 1, {Path(self.state.best_model_checkpoint)})
        return super()._finalize_training(trial, *args, **kwargs)

    def _averages(self) -> list[Average]:
        return [callback for callback in self.callback_handler.callbacks if isinstance(callback, Average)]

    def _checkpoint(self, trial: Any) -> Path:
        return checkpoint_folder(self._get_output_dir(trial), self.state.global_step)

    def _random_state_files(self) -> dict[str, bytes]:
        """What this process would write itself; the main one writes for all, so that a checkpoint has one author."""
        with tempfile.TemporaryDirectory() as folder:
            self._save_rng_state(folder)
            return {path.name: path.read_bytes() for path in Path(folder).iterdir()}

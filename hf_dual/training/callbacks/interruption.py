"""Holding SIGTERM and Ctrl-C back until a training has saved a checkpoint."""

import logging
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

from hf_dual.dual_model.model import DualModel
from hf_dual.errors import AbandonedError
from hf_dual.models.backbones import is_stock_marian
from hf_dual.runtime.processes import on_every_process
from hf_dual.runtime.terminal import exit_on_signal

logger = logging.getLogger(__name__)

# Launchers pass on a Ctrl-C that the terminal has delivered already, so one that follows at once is no second one.
_ECHO_SECONDS = 2


class Interruption:
    def __init__(self) -> None:
        self.received = 0  # the number of the first signal
        self.defers = True  # False for a training that has nothing to save
        self._when = 0.0

    @contextmanager
    def deferred(self) -> Iterator[None]:
        """Inside, a signal is only noted, but a second Ctrl-C acts at once. A program's own handler is left alone."""
        self.received, replaced = 0, {}
        if self.defers and threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                if signal.getsignal(number) in (
                    signal.SIG_DFL,
                    signal.SIG_IGN,
                    signal.default_int_handler,
                    exit_on_signal,
                ):
                    replaced[number] = signal.signal(number, self._note)
        try:
            yield
        finally:
            for number, handler in replaced.items():
                signal.signal(number, handler)
        if self.received:  # after the last step
            self.stop()

    def check(self, wants_save: bool = False) -> bool:
        """Between two steps: if any process has had a signal, all abandon the training.

        Gives whether any of them `wants_save`, since their clocks differ and they must act together.
        """
        signals, wishes = zip(*on_every_process(lambda: (self.received, wants_save)), strict=True)
        if any(signals):
            raise AbandonedError
        return any(wishes)

    def stop(self, checkpoint: Path | None = None) -> NoReturn:
        """End the program as the signal would have. With a `checkpoint`, every process must call this."""
        if checkpoint:
            self.received = max(on_every_process(lambda: self.received))
            logger.warning(f"Stopped by a signal. Training can go on from {checkpoint}.")
        raise KeyboardInterrupt if self.received == signal.SIGINT else SystemExit(128 + self.received)

    @contextmanager
    def abandoning(self, model: DualModel) -> Iterator[None]:
        """Inside, the first forward pass after a signal raises, since a launcher waits only seconds before it kills.

        A hook would turn a Marian's faster search off, so the caller must `poll` between the batches of that.
        """
        slow = [scorer.model for scorer in model.scorers if not is_stock_marian(scorer.model)]
        hooks = [part.register_forward_pre_hook(self.poll) for part in (model, *slow)]
        try:
            yield
        finally:
            for hook in hooks:
                hook.remove()

    def poll(self, *ignored: Any) -> None:
        if self.received:
            raise AbandonedError

    def _note(self, number: int, frame: Any) -> None:
        if not self.received:
            self.received, self._when = number, time.monotonic()
        elif number == signal.SIGINT and time.monotonic() - self._when > _ECHO_SECONDS:
            raise KeyboardInterrupt

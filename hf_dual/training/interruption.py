"""Holding SIGTERM and Ctrl-C back until a training has saved a checkpoint."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from torch import nn
from transformers import PreTrainedModel

from hf_dual.errors import AbandonedError

# Launchers pass on a Ctrl-C that the terminal has delivered already, so one that follows at once is no second one.
_ECHO_SECONDS = 2


class Interruption:
    def __init__(self) -> None:
        self.received = 0  # the number of the first signal
        self._when = 0.0

    @contextmanager
    def deferred(self) -> Iterator[None]:
        """Inside, a signal is only noted, but a second Ctrl-C acts at once. A program's own handler is left alone."""
        self.received, replaced = 0, {}
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                if signal.getsignal(number) in (signal.SIG_DFL, signal.SIG_IGN, signal.default_int_handler):
                    replaced[number] = signal.signal(number, self._note)
        try:
            yield
        finally:
            for number, handler in replaced.items():
                signal.signal(number, handler)
        if self.received:  # after the last step
            stop(self.received)

    @contextmanager
    def abandoning(self, model: nn.Module) -> Iterator[None]:
        """Inside, the first forward pass of any of `model`'s transformers models after a signal raises."""

        def check(*args: Any) -> None:
            if self.received:
                raise AbandonedError

        hooks = [part.register_forward_pre_hook(check) for part in model.modules() if isinstance(part, PreTrainedModel)]
        try:
            yield
        finally:
            for hook in hooks:
                hook.remove()

    def _note(self, number: int, frame: Any) -> None:
        if not self.received:
            self.received, self._when = number, time.monotonic()
        elif number == signal.SIGINT and time.monotonic() - self._when > _ECHO_SECONDS:
            raise KeyboardInterrupt


def stop(number: int) -> NoReturn:
    """End the program as the signal would have."""
    raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)

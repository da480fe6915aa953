"""Standard output and signals, for the code that runs before torch is imported as well as for `console`."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from io import TextIOWrapper
from typing import Any, NoReturn


def write_utf8() -> None:
    """Whatever the locale, since translations and even the help have letters that it may lack."""
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")


def exit_on_signal(number: int, frame: Any) -> NoReturn:
    raise SystemExit(128 + number)


@contextmanager
def tidying_on_sigterm() -> Iterator[None]:
    """Inside, `kill` ends the program as Ctrl-C does, by an exception, so that its scratch files are removed."""
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, exit_on_signal)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)

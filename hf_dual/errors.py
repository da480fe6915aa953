"""hf_dual's errors. The commands show the first two as one message, without a traceback."""

import math
from collections.abc import Callable
from typing import Any

_RULES: dict[str, Callable[[Any], bool]] = {
    "a finite number, 0 or more": lambda value: 0 <= value < math.inf,
    "a finite number above 0": lambda value: 0 < value < math.inf,
    "a finite number": math.isfinite,
    "at least 1": lambda value: value >= 1,
    "between 0 and 1": lambda value: 0 <= value <= 1,
    "between 0 and 4294967295": lambda value: 0 <= value < 2**32,
    "in [0, 1)": lambda value: 0 <= value < 1,
}


class InputError(ValueError):
    """A file, a setting or an argument is wrong; the message names the cause and the remedy."""


class NonFiniteLossError(FloatingPointError):
    """Training met NaN or infinity and stopped before any checkpoint could take it in."""


class AbandonedError(Exception):
    """Work was dropped half-way because a signal asked the program to stop."""


def require(settings: object, names: str, rule: str | tuple[str, ...], start: str = "") -> None:
    """Each attribute in `names` must be None, or keep one of `_RULES`, or be one of a tuple's choices."""
    wanted, holds = (rule, _RULES[rule]) if isinstance(rule, str) else (f"one of {', '.join(rule)}", rule.__contains__)
    for name in names.split():
        if (value := getattr(settings, name)) is not None and not holds(value):
            raise InputError(f"{start}{name} must be {wanted}; it is {value!r}.")


def first_line(error: BaseException) -> str:
    """Of another library's message, as a sentence. The Hub's client puts the server's own reason on a later line."""
    line = str(error).strip().partition("\n")[0].strip() or type(error).__name__
    for link in (error, error.__cause__):
        reason = " ".join((getattr(link, "server_message", None) or "").split())
        if reason not in line:
            line = f"{line.rstrip('.:')}: {reason}"
    return line.rstrip(".") + "."

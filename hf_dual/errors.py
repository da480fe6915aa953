"""hf_dual's errors. The commands show the first two as one message, without a traceback."""


class InputError(ValueError):
    """A file, a setting or an argument is wrong; the message names the cause and the remedy."""


class NonFiniteLossError(FloatingPointError):
    """Training met NaN or infinity and stopped before any checkpoint could take it in."""


class AbandonedError(Exception):
    """Work was dropped half-way because a signal asked the program to stop."""


def first_line(error: Exception) -> str:
    """Of another library's message, as a sentence."""
    return (str(error).strip().partition("\n")[0] or type(error).__name__).rstrip(".") + "."

"""hf_dual's errors. The commands show the first two as one message, without a traceback."""


class InputError(ValueError):
    """A file, a setting or an argument is wrong; the message names the cause and the remedy."""


class NonFiniteLossError(FloatingPointError):
    """Training met NaN or infinity and stopped before any checkpoint could take it in."""


class AbandonedError(Exception):
    """Work was dropped half-way because a signal asked the program to stop."""


def first_line(error: BaseException) -> str:
    """Of another library's message, as a sentence. The Hub's client puts the server's own reason on a later line."""
    line = str(error).strip().partition("\n")[0].strip() or type(error).__name__
    for link in (error, error.__cause__):
        reason = " ".join((getattr(link, "server_message", None) or "").split())
        if reason not in line:
            line = f"{line.rstrip('.:')}: {reason}"
    return line.rstrip(".") + "."

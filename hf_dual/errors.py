"""The errors that the commands show as one message, without a traceback."""


class InputError(ValueError):
    """A file, a setting or an argument is wrong; the message names the cause and the remedy."""


class NonFiniteLossError(FloatingPointError):
    """Training met NaN or infinity and stopped before any checkpoint could take it in."""

"""From the fields of dataclasses to the flags of a parser."""

from argparse import SUPPRESS, Action, ArgumentParser, ArgumentTypeError, Namespace
from dataclasses import field, fields
from typing import Any, NoReturn, get_args, get_origin, get_type_hints

from hf_dual.errors import InputError


def flag(default: Any, help_text: str, **options: Any) -> Any:
    """A field of a dataclass. The `options` are those of `add_argument`."""
    return field(default=default, metadata={"help": help_text, **options})


class Once(Action):
    """For a flag that says which data is read: letting the last one win would drop the others without a word."""

    def __call__(self, parser: ArgumentParser, namespace: Namespace, value: Any, flag: str | None = None) -> None:
        given = vars(namespace).setdefault("given_once", {})
        if given.setdefault(self.dest, value) != value:
            parser.error(f"--{self.dest} takes one value, but is given as {given[self.dest]} and again as {value}")
        setattr(namespace, self.dest, value)


class Parser(ArgumentParser):
    """Its result has only the flags that were given."""

    def __init__(self, *groups: type) -> None:
        super().__init__(allow_abbrev=False, add_help=False, argument_default=SUPPRESS)
        for group in groups:
            self.add_fields(group)

    def add_fields(self, group: type) -> None:
        hints = get_type_hints(group)
        for setting in fields(group):
            kind, options = without_none(hints[setting.name]), dict(setting.metadata)
            if get_origin(kind) is list:
                kind, options["nargs"] = get_args(kind)[0], "+"
            elif kind is bool:
                kind, options["nargs"], options["const"] = truth, "?", True
            self.add_argument(*_spellings(setting.name), type=kind, **options)
            if setting.default is True:
                self.add_argument(*_spellings(f"no_{setting.name}"), dest=setting.name, action="store_false")

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See --help.")


def without_none(hint: Any) -> Any:
    return get_args(hint)[0] if type(None) in get_args(hint) else hint


def truth(text: str) -> bool:
    if text.lower() not in ("yes", "true", "t", "y", "1", "no", "false", "f", "n", "0"):
        raise ArgumentTypeError(f"give true or false, not {text!r}")
    return text.lower()[0] in "yt1"


def _spellings(name: str) -> list[str]:
    return list(dict.fromkeys([f"--{name}", f"--{name.replace('_', '-')}"]))

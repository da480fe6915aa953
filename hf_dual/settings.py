"""Settings are the fields of dataclasses, and the one parser turns those fields into flags.

A field's type says which values it takes. Its help is its entry under `Args:` in the docstring of its class, so
Python's `help()`, `--help` and the reference of flags all show the same words.
"""

import inspect
import math
import re
import textwrap
from argparse import SUPPRESS, Action, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import MISSING, dataclass, fields
from functools import cache
from types import UnionType
from typing import Annotated, Any, Literal, NoReturn, TypeVar, Union, get_args, get_origin, get_type_hints

from hf_dual.errors import InputError

Group = TypeVar("Group")


@dataclass(frozen=True)
class Usage:
    """What the type of a setting does not say."""

    metavar: str | None = None
    action: Any = None  # of argparse. With "append", a list gets one value each time that its flag is given
    may_be_bare: bool = False  # whether the flag alone means True, or an empty list
    bounds: str = ""  # in words, the values for which `holds` is true
    holds: Callable[[Any], bool] | None = None


class Once(Action):
    """For a flag that says which data is read: letting the last one win would drop the others without a word."""

    def __call__(self, parser: ArgumentParser, namespace: Namespace, value: Any, flag: str | None = None) -> None:
        if (earlier := getattr(namespace, self.dest, value)) != value:
            parser.error(f"--{self.dest} takes one value, but is given as {earlier} and again as {value}")
        setattr(namespace, self.dest, value)


_FROM_ZERO = Usage(bounds="a finite number, 0 or more", holds=lambda value: 0 <= value < math.inf)
Count = Annotated[int, _FROM_ZERO]
Weight = Annotated[float, _FROM_ZERO]
Size = Annotated[int, Usage(bounds="at least 1", holds=lambda value: value >= 1)]
Seed = Annotated[int, Usage(bounds="between 0 and 4294967295", holds=lambda value: 0 <= value < 2**32)]
Finite = Annotated[float, Usage(bounds="a finite number", holds=math.isfinite)]
Positive = Annotated[float, Usage(bounds="a finite number above 0", holds=lambda value: 0 < value < math.inf)]
Share = Annotated[float, Usage(bounds="between 0 and 1", holds=lambda value: 0 <= value <= 1)]
Rate = Annotated[float, Usage(bounds="in [0, 1)", holds=lambda value: 0 <= value < 1)]
Language = Annotated[str, Usage("LANG")]
Name = Annotated[str, Usage("NAME", Once)]
File = Annotated[str, Usage("FILE", Once)]
Data = Annotated[str, Usage("DATA", Once)]


@dataclass(frozen=True)
class Setting:
    name: str
    kind: type  # of one value
    is_list: bool
    choices: tuple[str, ...] | None
    usage: Usage
    default: Any  # `MISSING` if it must be given
    help: str

    @property
    def is_required(self) -> bool:
        return self.default is MISSING

    def __str__(self) -> str:
        """As a command line has it."""
        value = "|".join(self.choices or ()) or self.usage.metavar or {int: "N", float: "X"}.get(self.kind, "TEXT")
        value += " ..." * (self.is_list and self.usage.action != "append")
        value = f"[{value}]" if self.is_list and self.usage.may_be_bare else value
        return value if self.usage.action == "positional" else f"--{self.name}" + f" {value}" * (self.kind is not bool)


def _settings_of(group: Any) -> dict[str, Setting]:
    """The fields of a dataclass, by name."""
    hints, helps, found = get_type_hints(group, include_extras=True), dict[str, str](), {}
    for base in reversed(group.__mro__):
        entries = re.findall(r"^ {4}(\w+): (.*(?:\n {8}.*)*)", inspect.cleandoc(base.__doc__ or ""), re.MULTILINE)
        helps |= {name: " ".join(text.split()) for name, text in entries}
    for field in fields(group):
        parts = _parts(hints[field.name])
        kind = next((kind for kind in (float, int, str, bool) if kind in parts), str)
        usage = next((part for part in parts if isinstance(part, Usage)), Usage(may_be_bare="const" in field.metadata))
        choices = tuple(part for part in parts if isinstance(part, str)) or None
        default = field.default if field.default_factory is MISSING else None
        found[field.name] = Setting(field.name, kind, list in parts, choices, usage, default, helps.get(field.name, ""))
    return found


settings_of: Callable[[Any], dict[str, Setting]] = cache(_settings_of)


def _parts(hint: Any) -> list[Any]:
    """All that a type is made of: its classes, its `Usage` and its literal choices."""
    if get_origin(hint) not in (Union, UnionType, Annotated, Literal, list):
        return [hint]
    return [get_origin(hint), *(part for argument in get_args(hint) for part in _parts(argument))]


def check(group: Any, prefix: str = "--") -> None:
    """Refuse a value that its field's type excludes. The message puts `prefix` before the field's name."""
    for name, setting in settings_of(type(group)).items():
        wanted, holds = setting.usage.bounds, setting.usage.holds
        if setting.choices:
            wanted, holds = f"one of {', '.join(setting.choices)}", setting.choices.__contains__
        given = getattr(group, name, None)
        for value in given if isinstance(given, list) else [given]:
            if holds and value is not None and not holds(value):
                raise InputError(f"{prefix}{name} must be {wanted}; it is {value!r}.")


def take(group: type[Group], given: dict[str, Any]) -> Group:
    """The dataclass, made of those `given` values that are its fields. They are removed from `given`."""
    for name, setting in settings_of(group).items():
        if name not in given and setting.is_required:
            raise InputError(f"Give {setting}.")
    return group(**{name: given.pop(name) for name in settings_of(group) if name in given})


class Parser(ArgumentParser):
    def __init__(self, settings: Mapping[str, Setting]) -> None:
        """`settings` are by the names of their flags, which may have a stage's name and a dot before them."""
        super().__init__(allow_abbrev=False, add_help=False, argument_default=SUPPRESS)
        for name, setting in settings.items():
            options: dict[str, Any] = {"type": setting.kind, "choices": setting.choices, "action": setting.usage.action}
            if setting.usage.action == "positional":
                self.add_argument(name, metavar=setting.usage.metavar, nargs="+" if setting.is_list else None)
                continue
            if setting.kind is bool:
                options |= {"type": _truth, "nargs": "?", "const": True}
            elif setting.usage.may_be_bare and setting.is_list:
                options |= {"nargs": "*", "action": "extend"}
            elif setting.usage.may_be_bare:
                options |= {"nargs": "?", "const": True}
            elif setting.is_list and setting.usage.action != "append":
                options |= {"nargs": "+", "action": "extend"}
            self.add_argument(*_spellings(name), dest=name, **options)
            if setting.default is True:
                stage, dot, _ = name.rpartition(".")
                self.add_argument(*_spellings(f"{stage}{dot}no_{setting.name}"), dest=name, action="store_false")
        self._switches = {flag for name in settings if settings[name].kind is bool for flag in _spellings(name)}

    def given(self, words: Sequence[str]) -> dict[str, Any]:
        """The values of the flags that `words` have, and of no others."""
        # A switch may be followed by true or false, but must not swallow any other word.
        spelt = [
            f"{word}=true" if word in self._switches and following.lower() not in TRUE + FALSE else word
            for word, following in zip(words, [*words[1:], ""], strict=False)
        ]
        return vars(self.parse_args(spelt))

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See --help.")


TRUE, FALSE = ("true", "yes", "t", "y", "1"), ("false", "no", "f", "n", "0")


def _truth(text: str) -> bool:
    if text.lower() not in TRUE + FALSE:
        raise ArgumentTypeError(f"give true or false, not {text!r}")
    return text.lower() in TRUE


def _spellings(name: str) -> list[str]:
    return list(dict.fromkeys([f"--{name}", f"--{name.replace('_', '-')}"]))


def help_lines(group: type, shown: Container[str] | None = None) -> list[str]:
    """For `--help`: all flags of a dataclass, or those that are `shown`."""
    lines = []
    for setting in settings_of(group).values():
        if shown is None or setting.name in shown:
            start = f"  {setting} ".ljust(29)
            lines += textwrap.wrap(setting.help, 120, initial_indent=start, subsequent_indent=" " * 29)
    return lines

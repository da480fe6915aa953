"""Print the reference of flags: python docs/make_reference.py > docs/reference.md"""

from argparse import Action, ArgumentParser
from dataclasses import fields
from typing import Any

from hf_dual.flags import commands
from hf_dual.flags.recipes import GROUPS
from hf_dual.plan.stages import STAGE_FLAGS
from hf_dual.runtime.terminal import write_utf8

_INTRODUCTION = """# Reference of flags

`docs/make_reference.py` generates this page. A default stands in brackets, and "plan" means that it follows from the
corpus, as `--dry_run` shows. `dsl` and `semi` also take the flags of transformers' `TrainingArguments`."""
_PLANNED = STAGE_FLAGS - {"budget", "paper_form", "control", "round_trip", "paper_update", "method"}


def entry(name: str, default: Any, choices: Any, about: str | None) -> str:
    values = f" {'/'.join(choices)}" if choices else ""
    shown = "" if default is None or default is False or default == "" else f" ({default})"
    return f"- `{name}{values}`{shown}: {(about or '').replace('%%', '%')}"


def recipe_sections() -> list[str]:
    sections = []
    for title, group in GROUPS["semi"].items():
        lines = [
            entry(
                f"--{one.name}",
                "plan" if one.name in _PLANNED else one.default,
                one.metadata.get("choices"),
                one.metadata["help"],
            )
            for one in fields(group)
        ]
        users = [command for command, groups in GROUPS.items() if title in groups]
        sections += [f"## {', '.join(users)}: {title}", "\n".join(lines)]
    return sections


def command_sections() -> list[str]:
    """A flag that several commands share is described once, under all their names."""
    by_users: dict[str, list[str]] = {}
    users: dict[str, list[str]] = {}
    described = {f"--{one.name}" for group in GROUPS["dsl"].values() for one in fields(group)} - {"--output_dir"}
    for add in commands.COMMANDS:
        add(parser := ArgumentParser(add_help=False))
        actions: list[Action] = parser._actions
        for action in actions:
            if action.option_strings and (name := action.option_strings[0]) not in described - _OWN_MEANING:
                users.setdefault(entry(name, action.default, action.choices, action.help), []).append(add.__name__)
    for line, names in users.items():
        by_users.setdefault(", ".join(names), []).append(line)
    return [part for names, lines in by_users.items() for part in (f"## {names}", "\n".join(lines))]


_OWN_MEANING = {"--num_beams", "--dtype", "--device_map", "--metrics"}

if __name__ == "__main__":
    write_utf8()
    reading = "A command that takes `DATA` also has the recipes' flags for columns, encoding and data sets."
    print("\n\n".join([_INTRODUCTION, *recipe_sections(), "## The other commands", reading, *command_sections()]))

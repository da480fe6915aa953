"""Print the reference of flags: python docs/make_reference.py > docs/reference.md"""

from hf_dual.cli.flags import COMMANDS
from hf_dual.plan.flags import GROUPS
from hf_dual.plan.plan import LISTED
from hf_dual.runtime.terminal import write_utf8
from hf_dual.settings import Setting, settings_of

_INTRODUCTION = """# Reference of flags

`docs/make_reference.py` generates this page. A default stands in brackets, and "plan" means that it follows from the
corpus, as `--dry_run` shows. `dsl` and `semi` also take the flags of transformers' `TrainingArguments`, and any flag of
training for one stage alone, as in `--dual.learning_rate`."""


def entry(setting: Setting, is_planned: bool = False) -> str:
    default = "plan" if is_planned else setting.default
    name = str(setting) if setting.usage.action == "positional" or setting.choices else f"--{setting.name}"
    return f"- `{name}`{f' ({default})' if default and not setting.is_required else ''}: {setting.help}"


def sections() -> dict[str, list[str]]:
    """A flag that several commands share is described once, under all their names."""
    found, described = {}, set()
    for title, group in GROUPS["semi"].items():
        recipes = ", ".join(recipe for recipe, groups in GROUPS.items() if title in groups)
        found[f"{recipes}: {title}"] = [entry(own, own.name in LISTED) for own in settings_of(group).values()]
        described |= {setting.help for setting in settings_of(group).values()}
    commands: dict[str, list[str]] = {}
    for name, kind in COMMANDS.items():
        for setting in (setting for setting in settings_of(kind).values() if setting.help not in described):
            commands.setdefault(entry(setting), []).append(name)
    found["The other commands"] = [
        "A command that reads `DATA` also has the recipes' flags for columns, encodings and data sets, and `assemble` "
        "has their flags for existing models."
    ]
    for line, names in commands.items():
        found.setdefault(", ".join(names), []).append(line)
    return found


if __name__ == "__main__":
    write_utf8()
    print("\n\n".join([_INTRODUCTION, *(f"## {title}\n\n" + "\n".join(lines) for title, lines in sections().items())]))

"""`--seeds`: one whole run for each seed, and a table of them all."""

import json
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import wraps
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from hf_dual.errors import InputError
from hf_dual.evaluation.systems import DUAL_INFERENCE, LEXICON, PHRASE_TABLE
from hf_dual.reporting.table import aligned
from hf_dual.runtime import console
from hf_dual.runtime.processes import is_main_process
from hf_dual.saving.card import RESULTS_FILE
from hf_dual.saving.files import writing_text
from hf_dual.saving.ownership import set_aside

_SUMMARY_FILE, _START = "seeds.json", '{\n  "seeds": ['

current_seed: ContextVar[int | None] = ContextVar("current_seed", default=None)


class SeveralSeeds(InputError):
    """By this `start` asks the command around it to run once for each seed."""

    def __init__(self, seeds: list[int], folder: Path) -> None:
        super().__init__("seeds works only in a recipe under @stages.command. Elsewhere, loop over seed yourself.")
        self.seeds, self.folder = seeds, folder


def command(main: console.Main) -> Callable[..., None]:
    """Make a function a command, which shows its notes, ends on one message for any error, and follows `--seeds`.

    With HF_DUAL_DEBUG=1 in the environment, an error keeps its traceback.

    Args:
        main: A function of the list of flags, or of None for the command line's.

    Returns:
        The command, which is called in the same way.

    Example:
        >>> stages.command(lambda argv: print(argv))(["--seed", "1"])
    """

    @wraps(main)
    def run(argv: Sequence[str] | None = None) -> None:
        try:
            return main(argv)
        except SeveralSeeds as wanted:
            seeds, folder = wanted.seeds, wanted.folder
        for seed in seeds:
            before = current_seed.set(seed)
            try:
                main(argv)
            except SystemExit as ending:  # which is how a run ends that had finished already
                if ending.code:
                    raise
            finally:
                current_seed.reset(before)
        if is_main_process():
            _report(seeds, folder)

    return console.command(run)


def seed_folder(folder: Path, seed: int) -> Path:
    return folder / f"seed-{seed}"


def summary(results: dict[int, dict[str, Any]]) -> list[dict[str, Any]]:
    """For each row, its BLEU as the mean of both directions, and its gain over the control of the same seed."""
    tables = [
        {row["name"]: fmean(scores["bleu"] for scores in row["scores"].values()) for row in result["systems"]}
        for result in results.values()
    ]
    rows = []
    for name in dict.fromkeys(name for table in tables for name in table):
        # Where tuning left a part off, a seed has the score without that part.
        scores = [table[own] for table in tables if (own := _nearest(name, table))]
        if len(scores) < len(tables):
            continue
        row = {"name": name, "bleu": _spread(scores)}
        if name != "control" and all("control" in table for table in tables):
            row["gain"] = _spread([score - table["control"] for score, table in zip(scores, tables, strict=True)])
        rows.append(row)
    return rows


def _nearest(name: str, table: dict[str, float]) -> str | None:
    """The row of the same pair that has the most of this row's parts, and no others."""
    added, parts = {LEXICON, DUAL_INFERENCE, PHRASE_TABLE}, set(name.split(" + "))
    fitting = [row for row in table if parts - added <= set(row.split(" + ")) <= parts]
    return max(fitting, key=len, default=None)


def _spread(values: list[float]) -> dict[str, Any]:
    return {"mean": fmean(values), "stdev": stdev(values) if len(values) > 1 else None, "by_seed": values}


def _report(seeds: list[int], folder: Path) -> None:
    results = {seed: json.loads((seed_folder(folder, seed) / RESULTS_FILE).read_bytes()) for seed in seeds}
    rows = summary(results)
    path = folder / _SUMMARY_FILE
    if path.exists() and not path.read_bytes().startswith(_START.encode()):
        set_aside(path)
    with writing_text(path) as file:
        print(json.dumps({"seeds": seeds, "systems": rows}, indent=2), file=file)

    def cell(figures: dict[str, Any] | None, sign: str = "") -> str:
        if figures is None:
            return ""
        return f"{figures['mean']:{sign}.2f}" + ("" if figures["stdev"] is None else f" ± {figures['stdev']:.2f}")

    table = [["", "BLEU", "gain over the control", *(f"seed {seed}" for seed in seeds)]]
    for row in rows:
        each = (f"{score:.2f}" for score in row["bleu"]["by_seed"])
        table.append([row["name"], cell(row["bleu"]), cell(row.get("gain"), "+"), *each])
    print(f"\n{aligned(table)}\n\nBLEU is the mean of both directions, and ± is the standard deviation over the seeds.")
    print(*results[seeds[0]].get("differences", ()), sep="\n")

"""`--seeds`: one whole run for each seed, and a table of them all."""

import json
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import wraps
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from hf_dual.errors import InputError
from hf_dual.evaluation.systems import DUAL_INFERENCE, LEXICON, PHRASE_TABLE
from hf_dual.reporting.table import aligned
from hf_dual.runtime import console
from hf_dual.runtime.processes import is_main_process
from hf_dual.stages.results import WITHOUT
from hf_dual.storage.manifest import recording
from hf_dual.storage.names import RESULTS_FILE

_ADDED = {LEXICON, DUAL_INFERENCE, PHRASE_TABLE}  # what the later rows of a model have in their names


@dataclass
class _Loop:
    """What `start` tells the command around it."""

    seeds: list[int] = field(default_factory=list)
    folders: list[Path] = field(default_factory=list)  # of the seeds that have begun


_loop: ContextVar[_Loop] = ContextVar("loop")


def next_seed(seeds: list[int], output_dir: Path) -> tuple[int, Path]:
    """The seed whose turn it is, and its own output folder."""
    if (loop := _loop.get(None)) is None:
        raise InputError("seeds works only in a recipe under @stages.command. Elsewhere, loop over seed yourself.")
    loop.seeds, seed = seeds, seeds[len(loop.folders)]
    loop.folders.append(output_dir / f"seed-{seed}")
    return seed, loop.folders[-1]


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
        before = _loop.set(loop := _Loop())
        try:
            while not loop.seeds or len(loop.folders) < len(loop.seeds):
                try:
                    main(argv)
                except SystemExit as ending:  # which is also how a run ends that had finished already
                    if ending.code or not loop.seeds:
                        raise
                if not loop.seeds:
                    return
        finally:
            _loop.reset(before)
        if is_main_process():
            _report(loop.seeds, loop.folders)

    return console.command(run)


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
        elif name.startswith(WITHOUT):  # the same row of the method, which is the last model, has the part
            added = [part for part in name.split(" + ") if part in _ADDED]
            method = [part for part in [*tables[0]][-1].split(" + ") if part not in _ADDED]
            theirs = [table[_nearest(" + ".join(method + added), table) or name] for table in tables]
            row["gain"] = _spread([score - other for score, other in zip(scores, theirs, strict=True)])
        rows.append(row)
    return rows


def _nearest(name: str, table: dict[str, float]) -> str | None:
    """The row of the same model that has the most of this row's parts, and no others."""
    parts = set(name.split(" + "))
    fitting = [row for row in table if parts - _ADDED <= set(row.split(" + ")) <= parts]
    return max(fitting, key=len, default=None)


def _spread(values: list[float]) -> dict[str, Any]:
    return {"mean": fmean(values), "stdev": stdev(values) if len(values) > 1 else None, "by_seed": values}


def _report(seeds: list[int], folders: list[Path]) -> None:
    results = {
        seed: json.loads((folder / RESULTS_FILE).read_bytes()) for seed, folder in zip(seeds, folders, strict=True)
    }
    rows = summary(results)
    with recording(folders[0].parent) as scratch:
        (scratch / "seeds.json").write_text(json.dumps({"seeds": seeds, "systems": rows}, indent=2) + "\n", "utf-8")

    def cell(figures: dict[str, Any] | None, sign: str = "") -> str:
        if figures is None:
            return ""
        return f"{figures['mean']:{sign}.2f}" + ("" if figures["stdev"] is None else f" ± {figures['stdev']:.2f}")

    against = "against the method" if any(row["name"].startswith(WITHOUT) for row in rows) else "gain over the control"
    table = [["", "BLEU", against, *(f"seed {seed}" for seed in seeds)]]
    for row in rows:
        each = (f"{score:.2f}" for score in row["bleu"]["by_seed"])
        table.append([row["name"], cell(row["bleu"]), cell(row.get("gain"), "+"), *each])
    print(f"\n{aligned(table)}\n\nBLEU is the mean of both directions, and ± is the standard deviation over the seeds.")
    print(*results[seeds[0]].get("differences", ()), sep="\n")

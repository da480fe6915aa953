"""What an output folder remembers of its run, so that the same command can go on and another one is refused."""

import json
import os
from collections import Counter
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from hf_dual.errors import InputError, first_line
from hf_dual.models.config import DualConfig
from hf_dual.models.loading import holds_model
from hf_dual.plan.migration import migrated
from hf_dual.plan.plan import Plan, as_json, differences
from hf_dual.runtime.files import CONFIG_FILE, discard, finish_cut_saves, replacing
from hf_dual.runtime.processes import on_main_process
from hf_dual.storage.manifest import recording
from hf_dual.storage.names import CHECKPOINTS_FOLDER, PLAN_FILE, STAGES_FOLDER, STATE_FILE
from hf_dual.storage.protection import check_replaceable

VERSION = 4
ALTERNATIVES = "choose another --output_dir, or give --overwrite_output_dir to start afresh"


@dataclass(frozen=True)
class Record:
    """The content of `_run.json`."""

    version: int = VERSION
    flags: dict[str, Any] = field(default_factory=dict)  # those that decide the weights, as they were first given
    overwrites: bool = False
    texts: dict[str, str] = field(default_factory=dict)  # digests of the corpora and the starting models, by flag
    text_names: dict[str, str | None] = field(default_factory=dict)
    statistics: dict[str, Any] | None = None
    plan: dict[str, Any] | None = None
    reading: dict[str, bool] = field(default_factory=dict)  # its `ReadingRules`
    bf16: bool = False  # whether the run chose it
    former: dict[str, Any] | None = None  # for a run that began in version 1: see `migration`

    stages: dict[str, dict[str, Any]] = field(default_factory=dict)  # that have begun, with the recipe's keywords
    implied: dict[str, dict[str, Any]] = field(default_factory=dict)  # the settings that those stages got besides
    code: dict[str, str | None] = field(default_factory=dict)  # digests of the user's own, by stage
    saved: list[str] = field(default_factory=list)
    tunings: dict[str, dict[str, Any]] = field(default_factory=dict)  # the "weights", and the models that they are "of"
    alpha_curves: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # for the table

    finished: bool = False
    script: list[str | None] = field(default_factory=list)  # the release, and a digest of the file that ran
    report: str | None = None
    report_sentences: int = 5


class RunState:
    """Every process holds the same record; the main one alone reads and writes the folder."""

    def __init__(self, folder: Path, config: DualConfig, overwrite: bool) -> None:
        self.folder, self._names = folder, Counter[str]()
        earlier = on_main_process(lambda: self._earlier_run(config, overwrite))
        self.continues = earlier is not None  # until `start_afresh` or `forget`
        self.record = earlier or Record()

    def forget(self) -> None:
        self.continues, self.record = False, Record()

    def start_afresh(self, record: Record, plan: Plan) -> None:
        """An old model stays until the new one is trained."""

        def begin() -> None:
            try:
                self.folder.mkdir(parents=True, exist_ok=True)
                self._take_lock()
            except OSError as error:
                raise InputError(f"Cannot write to --output_dir {self.folder}: {error.strerror or error}") from error

        on_main_process(begin)
        self.record = record
        self.write_plan(plan)

    def write_plan(self, plan: Plan, **changes: Any) -> None:
        """The record and the plan's file change together."""
        self.record = replace(self.record, plan=plan.entries, **changes)

        def write() -> None:
            with recording(self.folder) as scratch:
                (scratch / PLAN_FILE).write_bytes(plan.as_yaml().encode())
                self.write(scratch)

        on_main_process(write)

    def stage(self, name: str, settings: dict[str, Any], code: str | None = None, ignored: Any = None) -> str:
        """The name of a stage's folder.

        `settings` are those that the recipe, not a flag, gives the stage, and `code` is the digest of the user's own.
        A setting that has its value in `ignored` is as good as none.
        """
        self._names[name] += 1
        if self._names[name] > 1:
            name += f"-{self._names[name]}"
        if name not in self.record.stages:
            # Anything in its folder is from a run that was overwritten.
            on_main_process(lambda: discard(self.folder / CHECKPOINTS_FOLDER / name))
            self.update(stages=self.record.stages | {name: as_json(settings)})
        before, now = ((ignored or {}) | own for own in (self.record.stages[name], as_json(settings)))
        if changes := "; ".join(differences(before, now, prefix="")):
            raise InputError(f"{self.folder} holds a stage {name} in which {changes}. Undo that, {ALTERNATIVES}.")
        if (self.record.code.get(name) or code) != code:
            raise InputError(
                f"{self.folder} holds a stage {name} whose code has been edited since. "
                f"Undo that, give the stage a new name, {ALTERNATIVES}."
            )
        if code and not self.record.code.get(name):
            self.update(code=self.record.code | {name: code})
        return name

    def update(self, **changes: Any) -> None:
        self.record = replace(self.record, **changes)
        on_main_process(self._save)

    def note(self, sentence: str) -> None:
        self.update(notes=list(dict.fromkeys([*self.record.notes, sentence])))

    def write(self, scratch: Path, **changes: Any) -> None:
        """As a part of a larger save."""
        self.record = replace(self.record, **changes)
        (scratch / STATE_FILE).write_text(json.dumps(asdict(self.record), indent=2) + "\n", encoding="utf-8")

    def _save(self) -> None:
        with replacing(self.folder) as scratch:
            self.write(scratch)

    def _earlier_run(self, config: DualConfig, overwrite: bool) -> Record | None:
        """The one that this run may go on with, if its plan and its text turn out the same."""
        if not self.folder.is_dir():
            return None
        self._take_lock()
        finish_cut_saves(self.folder)
        found = self._read()
        if overwrite or not (found and found.finished):
            check_replaceable(self.folder, config)
        if overwrite:  # a job that is restarted with all its flags must not lose its work
            return found if found and found.overwrites and not found.finished else None
        work = self._work()
        if work and not found:
            raise InputError(f"{self.folder} already holds {work}. To keep it, {ALTERNATIVES}.")
        return found if work else None

    def _read(self) -> Record | None:
        with suppress(OSError, json.JSONDecodeError, UnicodeError, LookupError, TypeError, AttributeError):
            entries = json.loads((self.folder / STATE_FILE).read_bytes())
            if (version := entries.get("version", 1)) > VERSION:
                raise InputError(f"{self.folder} holds a run of a later release. Upgrade hf_dual.")
            record = Record(**entries if version == VERSION else migrated(entries))
            return replace(record, finished=record.finished and (self.folder / CONFIG_FILE).exists())
        return None  # there is no file, or a damaged one

    def _work(self) -> str | None:
        if holds_model(self.folder):
            return "a finished model"
        patterns = f"{STAGES_FOLDER}/*", f"{CHECKPOINTS_FOLDER}/*/checkpoint-*", f"{CHECKPOINTS_FOLDER}/*/result"
        found = [path for pattern in patterns for path in self.folder.glob(pattern)]
        return str(found[0].relative_to(self.folder)) if found else None

    def _take_lock(self) -> None:
        """Held as long as this object lives. The system frees it when a process is killed."""
        self._lock = FileLock((self.folder / "_run.lock").resolve(), is_singleton=True)
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            raise InputError(f"Another run is using {self.folder}. Stop it, or choose another --output_dir.") from None
        except (NotImplementedError, OSError) as error:
            if os.access(self.folder, os.W_OK):  # a finished run may be read-only, and then nobody writes to it
                raise InputError(
                    f"Cannot lock {self.folder} against other runs: {first_line(error)} "
                    "Choose an --output_dir on a file system that has locks."
                ) from error

"""What an output folder remembers of its run, so that the same command can go on and another one is refused."""

import hashlib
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
from hf_dual.plan.document import as_json, differences
from hf_dual.runtime.processes import on_main_process
from hf_dual.saving.files import discard, finish_cut_saves, replacing
from hf_dual.saving.names import CHECKPOINTS_FOLDER, CONFIG_FILE, PLAN_FILE, STAGES_FOLDER, STATE_FILE
from hf_dual.saving.ownership import run_entries, saved_entries, set_aside
from hf_dual.saving.protection import check_replaceable
from hf_dual.stages.migration import migrated, with_metric_prefixes

VERSION = 3  # a run keeps the version that it began with, whose rules it goes on under
ALTERNATIVES = "choose another --output_dir, or give --overwrite_output_dir to start afresh"


@dataclass(frozen=True)
class Record:
    """The content of `_run.json`."""

    version: int = VERSION
    flags: dict[str, Any] = field(default_factory=dict)  # those that bind, as they were first given
    overwrites: bool = False
    texts: dict[str, str] = field(default_factory=dict)  # digests of the corpora and the starting models, by flag
    text_names: dict[str, str | None] = field(default_factory=dict)
    facts: dict[str, Any] | None = None
    plan: dict[str, Any] | None = None
    plan_digest: str | None = None  # of the file that the run wrote
    bf16: bool = False  # whether the run chose it
    former: dict[str, Any] | None = None  # for a run that began in version 1: see `migration`

    stages: dict[str, dict[str, Any]] = field(default_factory=dict)  # that have begun, with the recipe's keywords
    code: dict[str, str] = field(default_factory=dict)  # digests of the user's own, by stage
    saved: list[str] = field(default_factory=list)
    tunings: dict[str, dict[str, Any]] = field(default_factory=dict)  # the "weights", and the models that they are "of"
    alpha_curves: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # for the table

    finished: bool = False
    script: list[str | None] = field(default_factory=list)  # the release, and a digest of the file that ran
    report: str | None = None
    report_sentences: int = 5
    documents: dict[str, str] = field(default_factory=dict)  # digests of the card and the report as they were written


class RunState:
    """Every process holds the same record; the main one alone reads and writes the folder."""

    def __init__(self, folder: Path, config: DualConfig, overwrite: bool) -> None:
        self.folder, self._names = folder, Counter[str]()
        self._found: Record | None = None
        earlier = on_main_process(lambda: self._earlier_run(config, overwrite))
        self.continues = earlier is not None  # until `start_afresh` or `forget`
        self.record = earlier or Record()

    def forget(self) -> None:
        self.continues, self.record = False, Record()

    def start_afresh(self, record: Record, plan_text: str) -> None:
        """An old pair stays until the new one is trained."""

        def begin() -> Record:
            try:
                self.folder.mkdir(parents=True, exist_ok=True)
                self._take_lock()
            except OSError as error:
                raise InputError(f"Cannot write to --output_dir {self.folder}: {error.strerror or error}") from error
            found = self._found or Record()
            return replace(record, documents=found.documents, plan_digest=found.plan_digest)

        self.record = on_main_process(begin)
        self.write_plan(plan_text)

    def write_plan(self, text: str) -> None:
        """A plan that somebody has written or edited is kept under another name."""
        path, digest = self.folder / PLAN_FILE, hashlib.sha256(text.encode()).hexdigest()
        ours, self.record = (digest, self.record.plan_digest), replace(self.record, plan_digest=digest)

        def write() -> None:
            if path.exists() and hashlib.sha256(path.read_bytes()).hexdigest() not in ours:
                set_aside(path)
            with replacing(self.folder) as scratch:
                (scratch / PLAN_FILE).write_bytes(text.encode())
                self.write(scratch)

        on_main_process(write)

    def stage(self, name: str, settings: dict[str, Any], code: str | None = None) -> str:
        """The name of a stage's folder.

        `settings` are those that the recipe, not a flag, gives the stage, and `code` is the digest of the user's own.
        """
        self._names[name] += 1
        if self._names[name] > 1:
            name += f"-{self._names[name]}"
        if name not in self.record.stages:
            # Anything in its folder is from a run that was overwritten.
            on_main_process(lambda: discard(self.folder / CHECKPOINTS_FOLDER / name))
            self.update(stages=self.record.stages | {name: as_json(settings)})
        elif changes := "; ".join(differences(self.record.stages[name], as_json(settings))):
            raise InputError(f"{self.folder} holds a stage {name} in which {changes}. Undo that, {ALTERNATIVES}.")
        if self.record.code.get(name, code) != code:
            raise InputError(
                f"{self.folder} holds a stage {name} whose trainer class or compute_metrics has been edited since. "
                f"Undo that, give the stage a new name, {ALTERNATIVES}."
            )
        if code and name not in self.record.code:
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
        self._found = found = self._read()
        if overwrite or not (found and found.finished):
            check_replaceable(self.folder, config, found.documents if found else {}, bool(found and found.report))
        if overwrite:  # a job that is restarted with all its flags must not lose its work
            return found if found and found.overwrites and not found.finished else None
        work = self._work()
        if work and not found:
            raise InputError(f"{self.folder} already holds {work}. To keep it, {ALTERNATIVES}.")
        return found if work else None

    def _read(self) -> Record | None:
        entries = run_entries(self.folder)
        if entries.get("version", 1) > VERSION:
            raise InputError(f"{self.folder} holds a run of a later release. Upgrade hf_dual.")
        with suppress(LookupError, TypeError):  # no file, or a damaged one
            record = Record(**(with_metric_prefixes(entries if "version" in entries else migrated(entries))))
            return replace(record, finished=record.finished and (self.folder / CONFIG_FILE).exists())
        return None

    def _work(self) -> str | None:
        if saved_entries(self.folder):
            return "a finished pair"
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

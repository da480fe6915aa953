"""What an output folder remembers of its run, so that the same command can go on and another one is refused."""

import json
import math
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from hf_dual.aliases import renamed
from hf_dual.errors import InputError
from hf_dual.files import CONFIG_FILE, STATE_FILE, discard, finish_cut_saves, replacing
from hf_dual.models.config import DualConfig
from hf_dual.models.saving.ownership import saved_entries
from hf_dual.processes import on_main_process
from hf_dual.settings.recipes import TEXT_FLAGS
from hf_dual.stages.setup.protection import CHECKPOINTS_FOLDER, STAGES_FOLDER, check_replaceable
from hf_dual.training.arguments import WITHOUT_EFFECT, DualTrainingArguments

# In version 1, which has no number, a run kept evaluation sentences in its training text, held no test set out, and had
# λ = 0.01 for pretrained models. Such a run goes on as it began.
VERSION = 2

_ALTERNATIVES = "choose another --output_dir, or give --overwrite_output_dir to start afresh"

# Flags, by the start of their names, that change no weight, and so may differ when a run goes on.
_FREE = (
    *("activation_checkpointing", "gradient_checkpointing", "dataloader_", "ddp_", "disable_tqdm", "hub_", "log_"),
    *("logging_", "local_rank", "overwrite_output_dir", "project", "push_to_hub", "report_to", "run_name"),
    *("save_steps", "save_total_limit", "torch_empty_cache_steps", "trackio_", "use_cpu", "output_dir"),
    *("per_device_eval_batch_size", "report_sentences", "fast_paths", "license", "device_map", "do_"),
    *(name for names in WITHOUT_EFFECT.values() for name in names),
)
TOKENS = "max_tokens_per_batch"
BATCHES = "gradient_accumulation_steps × the number of processes"


def binding_settings(groups: list[Any], given: dict[str, Any], arguments: DualTrainingArguments) -> dict[str, Any]:
    """Everything but the text that decides a run's weights, as JSON values. A flag that is not set is None."""
    settings = {name: value for group in groups for name, value in vars(group).items()} | given
    settings |= {name: getattr(arguments, name) for name in ("seed", "lambda_xy", "lambda_yx")}
    settings["method"] = getattr(arguments, "method", None)
    settings.pop("gradient_accumulation_steps", None)
    settings[BATCHES] = arguments.gradient_accumulation_steps * arguments.world_size
    binding = {name: value for name, value in settings.items() if not name.startswith(_FREE) and name not in TEXT_FLAGS}
    return json.loads(json.dumps(binding, default=str))


class RunState:
    """Every process holds the same entries; the main one alone reads and writes the folder."""

    def __init__(
        self, folder: Path, settings: dict[str, Any], config: DualConfig, overwrite: bool, unasked: Collection[str] = ()
    ) -> None:
        """`unasked` names the settings that are defaults which version 1 did not have."""
        self._unasked = unasked
        self.folder, self._names = folder, Counter[str]()
        self._documents: dict[str, str] = {}  # digests of those that the folder's last run wrote
        earlier = on_main_process(lambda: self._earlier_run(settings, config, overwrite))
        self.continues = earlier is not None
        self._fresh: dict[str, Any] = {"settings": settings, "overwrites": overwrite, "stages": {}}
        self._fresh["shares_updates"] = True  # an older run took a whole default batch for each process
        self._fresh["version"] = VERSION
        self.entries = earlier or self._fresh

    @property
    def version(self) -> int:
        return self.entries.get("version", 1)

    @property
    def finished(self) -> bool:
        return self.entries.get("finished", False)

    def begin(self, digests: dict[str, str], names: dict[str, str | None], phrase_recipe: str | None = None) -> None:
        """Compare the text and the starting models with the earlier run's, or else clear the way for a new one."""
        if self.continues and self.entries.get("phrase_recipe") and not phrase_recipe:
            if not self._fresh["overwrites"] and self.entries["texts"] == digests:
                raise InputError(f"{self.folder} holds a run on phrases, with no λ. Leave out λ, {_ALTERNATIVES}.")
            self.continues = not self._fresh["overwrites"]
        if self.continues:
            compared = [*TEXT_FLAGS, *(flag for flag in digests if flag in self.entries["texts"])]
            if not (changed := [flag for flag in compared if self.entries["texts"].get(flag) != digests.get(flag)]):
                return
            if not self._fresh["overwrites"]:
                before, now = self.entries["text_names"].get(changed[0]), names.get(changed[0])
                kind = "text" if changed[0] in TEXT_FLAGS else "weights"
                change = "its content has changed" if before == now else f"is now {now or 'not given'}"
                raise InputError(
                    f"{self.folder} holds a run on other {kind}: --{changed[0]} was {before or 'not given'}, and "
                    f"{change}. To go on, give the same {kind}; or else {_ALTERNATIVES}."
                )
        self.continues, self.entries = False, self._fresh | {"texts": digests, "text_names": names}
        self.entries |= {"documents": self._documents, "phrase_recipe": phrase_recipe}
        on_main_process(self._start_afresh)

    def stage(self, name: str, settings: dict[str, Any], code: str | None = None) -> str:
        """The name of a stage's folder.

        `settings` are those that the recipe, not a flag, gives the stage, and `code` is the digest of the user's own.
        """
        self._names[name] += 1
        name += f"-{self._names[name]}" if self._names[name] > 1 else ""
        settings = json.loads(json.dumps(settings, default=str))
        if name not in self.entries["stages"]:
            # Anything in its folder is from a run that was overwritten.
            on_main_process(lambda: discard(self.folder / CHECKPOINTS_FOLDER / name))
            self.record(stages=self.entries["stages"] | {name: settings})
        elif differences := _differences(self.entries["stages"][name], settings, prefix=""):
            raise InputError(f"{self.folder} holds a stage {name} in which {differences}. Undo that, {_ALTERNATIVES}.")
        digests = self.entries.get("code", {})
        if digests.get(name, code) != code:
            raise InputError(
                f"{self.folder} holds a stage {name} whose trainer class or compute_metrics has been edited since. "
                f"Undo that, give the stage a new name, {_ALTERNATIVES}."
            )
        if code and name not in digests:
            self.record(code=digests | {name: code})
        return name

    def record(self, **entries: Any) -> None:
        self.entries |= entries
        on_main_process(self._save)

    def note(self, sentence: str) -> None:
        """For the run's table."""
        self.record(notes=list(dict.fromkeys([*self.entries.get("notes", []), sentence])))

    def write(self, folder: Path) -> None:
        (folder / STATE_FILE).write_text(json.dumps(self.entries, indent=2) + "\n", encoding="utf-8")

    def _save(self) -> None:
        with replacing(self.folder) as scratch:
            self.write(scratch)

    def _earlier_run(self, settings: dict[str, Any], config: DualConfig, overwrite: bool) -> dict[str, Any] | None:
        """The entries to go on from, or None for a new run."""
        if not self.folder.is_dir():
            return None
        self._take_lock()
        finish_cut_saves(self.folder)
        earlier = None
        with suppress(OSError, ValueError):
            earlier = json.loads((self.folder / STATE_FILE).read_text(encoding="utf-8"))
        if not isinstance(earlier, dict) or not earlier.keys() >= {"settings", "overwrites", "stages", "texts"}:
            earlier = None
        elif earlier.get("version", 1) > VERSION:
            raise InputError(f"{self.folder} holds a run of a later release. Upgrade hf_dual.")
        elif not (self.folder / CONFIG_FILE).exists():
            earlier["finished"] = False
        if earlier and "version" not in earlier:
            settings = settings | {name: earlier["settings"][name] for name in self._unasked}
        if earlier and not earlier.get("finished") and _only_lowers_memory(earlier["settings"], settings):
            settings = settings | {name: earlier["settings"].get(name) for name in (TOKENS, BATCHES)}
        differences = earlier and _differences(earlier["settings"], settings, prefix="--")
        if overwrite or not (earlier and earlier.get("finished")):
            check_replaceable(self.folder, config, earlier)
        self._documents = (earlier or {}).get("documents", {})
        if overwrite:  # a job that is restarted with all its flags must not lose its work
            is_restart = earlier and earlier["overwrites"] and not (differences or earlier.get("finished"))
            return earlier if is_restart else None
        if not (work := self._work()):
            return None
        if not earlier:
            raise InputError(f"{self.folder} already holds {work}. To keep it, {_ALTERNATIVES}.")
        if differences:
            hint = f" (to use less memory, lower only --{TOKENS})" * ("batch_size" in differences)
            raise InputError(
                f"{self.folder} holds {'a finished' if earlier.get('finished') else 'an unfinished'} run in which "
                f"{differences}. To go on with that run, give its settings{hint}; or else {_ALTERNATIVES}."
            )
        return earlier

    def _work(self) -> str | None:
        if saved_entries(self.folder):
            return "a finished pair"
        patterns = f"{STAGES_FOLDER}/*", f"{CHECKPOINTS_FOLDER}/*/checkpoint-*", f"{CHECKPOINTS_FOLDER}/*/result"
        found = [path for pattern in patterns for path in self.folder.glob(pattern)]
        return str(found[0].relative_to(self.folder)) if found else None

    def _start_afresh(self) -> None:
        """An old pair stays until the new one is trained."""
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            self._take_lock()
            self._save()
        except OSError as error:
            raise InputError(f"Cannot write to --output_dir {self.folder}: {error.strerror or error}") from error

    def _take_lock(self) -> None:
        """Held as long as this object lives. The system frees it when a process is killed."""
        self._lock = FileLock((self.folder / "_run.lock").resolve(), is_singleton=True)
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            raise InputError(f"Another run is using {self.folder}. Stop it, or choose another --output_dir.") from None
        except (NotImplementedError, OSError):  # a file system without locks, or a finished run that is read-only
            pass


def _only_lowers_memory(before: dict[str, Any], now: dict[str, Any]) -> bool:
    """Whether the batches are to be smaller. The updates keep their size, by accumulating more of them."""
    lower = now.get(TOKENS) is not None and now[TOKENS] < (before.get(TOKENS) or math.inf)
    return lower and now[BATCHES] % before[BATCHES] == 0


def _differences(before: dict[str, Any], now: dict[str, Any], prefix: str) -> str:
    def show(value: Any) -> str:
        return "not set" if value is None else json.dumps(value)

    before, now = renamed(before), renamed(now)
    return "; ".join(
        f"{prefix}{name} was {show(before.get(name))} and is now {show(now.get(name))}"
        for name in before | now
        if before.get(name) != now.get(name) and not (prefix and name.startswith(_FREE))
    )

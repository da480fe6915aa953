"""A plan as a whole: as YAML, as JSON, and against another."""

import json
from dataclasses import asdict, dataclass
from typing import Any, Self

import yaml

from hf_dual.flags.recipes import TEXT_FLAGS
from hf_dual.plan.stages import MonolingualStage, PairStage, Stage, stage_from_json

# Flags, by the start of their names, that change no weight, and so may differ when a run goes on.
_FREE = (
    *("activation_checkpointing", "gradient_checkpointing", "dataloader_", "ddp_", "disable_tqdm", "hub_", "log_"),
    *("logging_", "local_rank", "overwrite_output_dir", "project", "push_to_hub", "report_to", "run_name"),
    *("save_steps", "save_total_limit", "torch_empty_cache_steps", "trackio_", "use_cpu", "output_dir", "dry_run"),
    *("per_device_eval_batch_size", "report_sentences", "fast_paths", "license", "device_map", "do_"),
    *("public", "with_phrases"),
)


@dataclass(frozen=True)
class Plan:
    settings: dict[str, Any]  # the flags that hold for the whole run, as JSON values
    stages: tuple[Stage, ...]

    def stage(self, name: str) -> Any:
        """None if the run has no such stage."""
        return next((stage for stage in self.stages if stage.name == name), None)

    @property
    def dual(self) -> PairStage:
        return self.stage("dual")

    @property
    def monolingual(self) -> MonolingualStage:
        return self.stage("monolingual")

    @property
    def scores_warm_start(self) -> bool:
        """New models that have had only a few steps would take long to translate, and their scores say nothing."""
        warm, last = self.stage("warm_start"), self.dual or self.monolingual
        return "arch" not in self.settings or 10 * warm.max_steps >= last.max_steps

    def as_json(self) -> dict[str, Any]:
        return self.settings | {"stages": [asdict(stage) for stage in self.stages]}

    @classmethod
    def from_json(cls, entries: dict[str, Any]) -> Self:
        settings = dict(entries)
        stages = settings.pop("stages")
        return cls(settings, tuple(map(stage_from_json, stages)))

    def as_yaml(self) -> str:
        method = ", then ".join(stage.label for stage in (self.dual, self.monolingual) if stage)
        return f"# Method: {method}\n" + yaml.safe_dump(self.as_json(), sort_keys=False, allow_unicode=True)

    def differences(self, now: "Plan") -> str:
        """In words, or nothing if the two give the same weights from the same text."""
        found = differences(binding(self.settings), binding(now.settings), "--")
        for name in dict.fromkeys(stage.name for stage in (*self.stages, *now.stages)):
            old, new = self.stage(name), now.stage(name)
            if not (old and new):
                found.append(f"the stage {name} was {'planned, and is now not' if old else 'not planned, and now is'}")
            else:
                found += differences(asdict(old), asdict(new), f"in the stage {name}, ")
        return "; ".join(found[:4]) + (f"; and {len(found) - 4} more" if len(found) > 4 else "")


def as_json(values: Any) -> Any:
    return json.loads(json.dumps(values, default=str))


def binding(flags: dict[str, Any]) -> dict[str, Any]:
    """Those that decide a run's weights. Text is compared by its content, so the files may move."""
    kept = {name: value for name, value in flags.items() if not name.startswith(_FREE) and name not in TEXT_FLAGS}
    return as_json({name: value for name, value in kept.items() if value is not None})


def differences(before: dict[str, Any], now: dict[str, Any], start: str = "") -> list[str]:
    def show(value: Any) -> str:
        return "not set" if value is None else json.dumps(value)

    return [
        f"{start}{name} was {show(before.get(name))} and is now {show(now.get(name))}"
        for name in before | now
        if before.get(name) != now.get(name)
    ]

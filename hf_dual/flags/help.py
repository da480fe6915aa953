"""The `--help` of dsl, semi and assemble."""

import textwrap
from dataclasses import Field, fields
from typing import Any

from hf_dual.flags.recipes import GROUPS

_EXAMPLES = {
    "dsl": "--train data/train --source_lang en --target_lang de --output_dir runs/mine",
    "semi": "--init_from runs/mine --train data/train --source_mono mono.en --output_dir runs/semi",
    "assemble": "--model google/flan-t5-base --source_lang en --target_lang de --output_dir pair",
}
_COMMON = {
    *("config", "output_dir", "max_steps", "learning_rate", "seed", "push_to_hub", "hub_model_id", "public"),
    *("train", "validation", "test", "source_lang", "target_lang", "source_mono", "target_mono", "streaming"),
    *("init_from", "model", "forward_model", "backward_model", "source_lm", "target_lm", "use_peft", "preset", "arch"),
    *("d_model", "ffn_dim", "attention_heads", "encoder_layers", "decoder_layers", "tokenizer", "num_beams"),
    *("dry_run", "budget", "control", "seeds", "paper_form", "round_trip", "overwrite_output_dir"),
    *("lambda_xy", "lambda_yx", "max_tokens_per_batch", "metrics", "method", "real_share"),
}


def help_text(command: str, is_complete: bool = False) -> str:
    lines = [f"usage: hf-dual {command} [flags]", "", "example:", f"  hf-dual {command} {_EXAMPLES[command]}"]
    for title, group in GROUPS[command].items():
        lines += ["", f"{title}:"]
        for setting in fields(group):
            if is_complete or setting.name in _COMMON:
                start = f"  {usage(setting)} ".ljust(29)
                lines += textwrap.wrap(setting.metadata["help"], 120, initial_indent=start, subsequent_indent=" " * 29)
    lines.append("")
    if not is_complete:
        lines.append("These are the common flags; --help_all and docs/reference.md list all.")
    if command != "assemble":
        lines.append("The other flags of transformers' TrainingArguments work too.")
    return "\n".join(lines)


def usage(setting: Field[Any]) -> str:
    if choices := setting.metadata.get("choices"):
        return f"--{setting.name} {'|'.join(choices)}"
    kind = str(setting.type)
    value = "" if "bool" in kind else " N" if "int" in kind else " X" if "float" in kind else " TEXT"
    return f"--{setting.name}" + (f" {setting.metadata['metavar']}" if "metavar" in setting.metadata else value)

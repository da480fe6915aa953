"""The `--help` of the recipes."""

from collections.abc import Sequence

from hf_dual.plan.flags import GROUPS
from hf_dual.settings import help_lines

_EXAMPLES = {
    "dsl": "--train data/train --source_lang en --target_lang de --output_dir runs/mine",
    "semi": "--init_from runs/mine --train data/train --source_mono mono.en --output_dir runs/semi",
}
_COMMON = {
    *("config", "output_dir", "max_steps", "learning_rate", "seed", "push_to_hub", "hub_model_id", "public"),
    *("train", "validation", "test", "source_lang", "target_lang", "source_mono", "target_mono", "streaming"),
    *("related", "dictionary"),
    *("init_from", "model", "forward_model", "backward_model", "source_lm", "target_lm", "use_peft", "preset", "arch"),
    *("d_model", "tokenizer", "num_beams"),
    *("dry_run", "time", "budget", "control", "seeds", "paper_form", "round_trip", "overwrite_output_dir"),
    *("lambda_xy", "lambda_yx", "max_tokens_per_batch", "metrics", "method", "real_share"),
}


def answer_help(command: str, words: Sequence[str]) -> None:
    """Print it and exit, if the `words` ask for it."""
    if not (asked := {"-h", "--help", "--help_all"} & set(words)):
        return
    lines = [f"usage: hf-dual {command} [flags]", "", "example:", f"  hf-dual {command} {_EXAMPLES[command]}", ""]
    for title, group in GROUPS[command].items():
        lines += [f"{title}:", *help_lines(group, None if "--help_all" in asked else _COMMON), ""]
    if "--help_all" not in asked:
        lines.append("These are the common flags; --help_all and docs/reference.md list all.")
    lines.append("The other flags of transformers' TrainingArguments work too.")
    lines.append("A flag of training can be given for one stage of the plan alone, as in --dual.learning_rate.")
    print("\n".join(lines))
    raise SystemExit(0)

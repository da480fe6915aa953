"""Dual supervised learning, from two text files to a pair that translates both ways.

    accelerate launch recipes/dsl.py --train data/train --source_lang en --target_lang de --output_dir runs/mine

`hf-dual dsl` runs this same file. To try another order of stages, copy it and edit the copy.
"""

from collections.abc import Sequence

from hf_dual import stages


@stages.command
def main(argv: Sequence[str] | None = None) -> None:
    run = stages.start(argv)

    pair = stages.initial_pair(run)  # from scratch, this trains the tokenizer
    pair = stages.with_language_models(run, pair)
    stages.warm_start(run, pair)
    stages.save_stage(run, pair, "warm_start")
    pairs = {"warm start": pair}

    if run.stages.control:
        pairs["control"] = stages.train_dual(run, pair, "control", lambda_xy=0.0, lambda_yx=0.0)
        stages.save_stage(run, pairs["control"], "control")

    pairs["DSL"] = stages.train_dual(run, pair, "dsl")
    stages.tune(run, pairs["DSL"])
    stages.finish(run, pairs)


if __name__ == "__main__":
    main()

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
    stages.forecast(run, pair)
    pair = stages.with_language_models(run, pair)
    stages.warm_start(run, pair)
    stages.save_stage(run, pair, "warm_start")
    pairs = {"warm start": pair}

    if run.stages.control:  # as many steps on the real pairs alone: no duality term, phrases or agreement
        pairs["control"] = stages.train_dual(run, pair, "control", lambda_xy=0.0, lambda_yx=0.0)
        stages.save_stage(run, pairs["control"], "control")

    pairs["DSL"] = stages.train_dual(run, pair, "dsl")

    if run.stages.round_trip:
        stages.save_stage(run, pairs["DSL"], "dsl")
        if run.stages.control:  # it goes on too, so that it has as many steps as the last row
            real_pairs_alone = {"real_share": 1.0, "final_real_share": 1.0, "lambda_xy": 0.0, "lambda_yx": 0.0}
            control = stages.train_semi(run, pairs["control"], "longer-control", **real_pairs_alone)
            pairs = {"warm start": pair, "DSL's control": pairs["control"], "DSL": pairs["DSL"], "control": control}
        pairs["round-trip"] = stages.train_semi(run, pairs["DSL"], "round-trip")

    stages.tune(run, [*pairs.values()][-1])
    stages.finish(run, pairs)


if __name__ == "__main__":
    main()

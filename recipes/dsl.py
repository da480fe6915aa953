"""From two text files to a pair that translates both ways.

    accelerate launch recipes/dsl.py --train data/train --source_lang en --target_lang de --output_dir runs/mine

`hf-dual dsl` runs this same file. To try another order of stages, copy it and edit the copy.
"""

from collections.abc import Sequence

from hf_dual import stages


@stages.command
def main(argv: Sequence[str] | None = None) -> None:
    run = stages.start(argv)  # it reads the text and makes the plan, which has every number below
    pair = stages.initial_pair(run)
    stages.forecast(run, pair)
    pair = stages.with_language_models(run, pair)
    stages.warm_start(run, pair)
    stages.save_stage(run, pair, "warm_start")
    pairs = {"warm start": pair} if run.plan.scores_warm_start else {}

    if run.stages.control:  # as many steps on the real pairs alone: without the duality term or any augmentation
        pairs["control"] = stages.train_dual(run, pair, "control")
        stages.save_stage(run, pairs["control"], "control")

    method = run.plan.dual.label  # "DSL" if the duality term is on
    pairs[method] = stages.train_dual(run, pair, "dsl")

    if run.plan.monolingual:
        stages.save_stage(run, pairs[method], "dsl")
        if run.stages.control:  # it goes on too, so that it has as many steps as the last row
            pairs = {"shorter control" if name == "control" else name: one for name, one in pairs.items()}
            pairs["control"] = stages.train_semi(run, pairs["shorter control"], "longer-control")
        pairs[run.plan.monolingual.label] = stages.train_semi(run, pairs[method], "round-trip")

    stages.tune(run, [*pairs.values()][-1])
    stages.finish(run, pairs)


if __name__ == "__main__":
    main()

"""From two text files to a dual model that translates both ways.

    accelerate launch recipes/dsl.py --train data/train --source_lang en --target_lang de --output_dir runs/mine

`hf-dual dsl` runs this same file. To try another order of stages, copy it and edit the copy.
"""

from collections.abc import Sequence

from hf_dual import stages


@stages.command
def main(argv: Sequence[str] | None = None) -> None:
    run = stages.start(argv)  # it reads the text and makes the plan, which has every number below
    model = stages.initial_pair(run)
    stages.forecast(run, model)
    model = stages.with_language_models(run, model)
    stages.warm_start(run, model)
    stages.save_stage(run, model, "warm_start")
    stages.pace(run, model)  # under --time, it fits the steps of the next stages to the clock
    models = {"warm start": model} if run.plan.scores_warm_start else {}
    models |= stages.train_controls(run, model)  # one for each part that --control names

    if (
        run.stages.has_plain_control
    ):  # as many steps on the real pairs alone: without the duality term or any augmentation
        models["control"] = stages.train_dual(run, model, "control")
        stages.save_stage(run, models["control"], "control")

    method = run.plan.dual.label  # "DSL" if the duality term is on
    models[method] = stages.train_dual(run, model, "dsl")

    if run.plan.monolingual:
        stages.save_stage(run, models[method], "dsl")
        if run.stages.has_plain_control:  # it goes on too, so that it has as many steps as the last row
            models = {"shorter control" if name == "control" else name: own for name, own in models.items()}
            models["control"] = stages.train_semi(run, models["shorter control"], "longer-control")
        models[run.plan.monolingual.label] = stages.train_semi(run, models[method], "round-trip")

    stages.tune(run, [*models.values()][-1])
    stages.finish(run, models)


if __name__ == "__main__":
    main()

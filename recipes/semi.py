"""Dual learning from monolingual text: a warm model improves by the round trip, or by the dual game.

    accelerate launch recipes/semi.py --init_from runs/warm --method round-trip --train data/train \
        --source_mono data/mono.en --target_mono data/mono.de --output_dir runs/semi

`hf-dual semi` runs this same file. To try another order of stages, copy it and edit the copy.
"""

from collections.abc import Sequence

from hf_dual import stages


@stages.command
def main(argv: Sequence[str] | None = None) -> None:
    run = stages.start(argv, monolingual=True)

    model = stages.initial_pair(run)
    stages.forecast(run, model)
    model = stages.with_language_models(run, model)
    stages.warm_start(run, model)  # no steps, unless --warm_start_steps asks for some
    stages.save_stage(run, model, "warm_start")
    stages.pace(run, model)  # under --time, it fits the steps of the next stages to the clock
    models = {"warm start": model} | stages.train_controls(run, model)  # one for each part that --control names

    if run.stages.has_plain_control:
        models["control"] = stages.train_semi(run, model, "control")
        stages.save_stage(run, models["control"], "control")

    method = run.plan.monolingual.label
    models[method] = stages.train_semi(run, model, method)
    stages.tune(run, models[method])
    stages.finish(run, models)


if __name__ == "__main__":
    main()

"""Dual learning from monolingual text: a warm pair improves by the round trip, or by the dual game.

    accelerate launch recipes/semi.py --init_from runs/warm --method round-trip --train data/train \
        --source_mono data/mono.en --target_mono data/mono.de --output_dir runs/semi

`hf-dual semi` runs this same file. To try another order of stages, copy it and edit the copy.
"""

from collections.abc import Sequence

from hf_dual import stages


@stages.command
def main(argv: Sequence[str] | None = None) -> None:
    run = stages.start(argv, monolingual=True)

    pair = stages.initial_pair(run)
    stages.forecast(run, pair)
    pair = stages.with_language_models(run, pair)
    stages.warm_start(run, pair)  # no steps, unless --warm_start_steps asks for some
    stages.save_stage(run, pair, "warm_start")
    pairs = {"warm start": pair}

    if run.stages.control:
        pairs["control"] = stages.train_semi(run, pair, "control")
        stages.save_stage(run, pairs["control"], "control")

    method = run.plan.monolingual.label
    pairs[method] = stages.train_semi(run, pair, method)
    stages.tune(run, pairs[method])
    stages.finish(run, pairs)


if __name__ == "__main__":
    main()

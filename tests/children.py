"""Real child processes that start at once, since they are forked from a server that has imported everything."""

import gc
import multiprocessing
import os
import socket
import sys
import tempfile
from dataclasses import astuple
from pathlib import Path

import torch
from transformers import Trainer

from hf_dual import DualSeq2SeqTrainer, cli
from hf_dual.evaluation import tuning
from hf_dual.models.backbones import GruSize, LanguageModelSize, MarianSize
from hf_dual.plan import migration, presets
from hf_dual.stages import results

_SERVER = multiprocessing.get_context("forkserver")
_SERVER.set_forkserver_preload(["hf_dual.cli", "hf_dual.stages", "hf_dual.engines.conversion"])


def shrink_models(setitem=dict.__setitem__):
    """Make the tiny preset tinier still."""
    sizes = {"marian": MarianSize(16, 32, 2, 1, 1), "gru": GruSize(16, 20, 12), "lm": LanguageModelSize(16, 2, 1)}
    setitem(presets.PRESETS, "tiny", presets.Preset(**vars(presets.PRESETS["tiny"]) | sizes))
    setitem(migration.SIZES, "tiny", tuple(map(astuple, sizes.values())))


def command(*argv):
    cli.main([str(word) for word in argv])


def _child(function, args, variables, log):
    gc.freeze()
    os.environ |= variables
    with open(log, "w") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    torch.set_num_threads(1)
    shrink_models()
    try:
        function(*args)
    finally:
        sys.stdout.flush()


def in_children(function, *args, count=1):
    """Run `function(*args)` in `count` processes, set up as a launcher would; gives their exit codes and outputs."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        group = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(probe.getsockname()[1]), "GLOO_SOCKET_IFNAME": "lo"}
    group |= {"WORLD_SIZE": str(count), "LOCAL_WORLD_SIZE": str(count), "OMP_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory() as folder:
        logs = [Path(folder, str(rank)) for rank in range(count)]
        ranks = [group | {"RANK": str(r), "LOCAL_RANK": str(r)} if count > 1 else {} for r in range(count)]
        children = [
            _SERVER.Process(target=_child, args=(function, args, *own)) for own in zip(ranks, logs, strict=True)
        ]
        for child in children:
            child.start()
        for child in children:
            child.join(240)
        hung = [child for child in children if child.is_alive()]
        for child in hung:
            child.kill()
        outputs = [log.read_text() for log in logs]
    assert not hung, outputs
    return [child.exitcode for child in children], outputs


def succeed_in_children(function, *args, count=1):
    codes, outputs = in_children(function, *args, count=count)
    assert codes == [0] * count, "\n".join(outputs)
    return outputs


def signal_at(place, number, *argv):
    """Run a command that sends itself the signal when it reaches `place`; of two processes, only the second does."""

    def strike(owner, name, is_due):
        original = getattr(owner, name)

        def watched(*args, **kwargs):
            if is_due(*args) and os.environ.get("RANK", "1") == "1":
                os.kill(os.getpid(), number)
            return original(*args, **kwargs)

        setattr(owner, name, watched)

    def at(trainer):
        return f"{Path(trainer.args.output_dir).name} {trainer.state.global_step}"

    strike(Trainer, "training_step", lambda trainer, *_: place == at(trainer))
    strike(Trainer, "_save_scaler", lambda trainer, *_: place == f"saving {at(trainer)}")
    strike(Trainer, "_finalize_training", lambda trainer, *_: place == f"ending {at(trainer)}")
    strike(DualSeq2SeqTrainer, "predict", lambda trainer, *_: place == f"evaluating {at(trainer)}")
    strike(tuning, "tune", lambda *_: place == "tuning")
    strike(results, "evaluate_model", lambda *_: place == "scoring")
    strike(
        Path,
        "replace",
        lambda _, to: place == "moving the pair" and to.name == "lm-de" and "_" not in to.parent.name,
    )
    command(*argv)

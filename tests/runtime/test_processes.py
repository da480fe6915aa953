import json
import os
import re
import socket
from collections import Counter

import datasets
import pytest
import torch
from builders import (
    PAIRS,
    ROOT,
    assert_close_pairs,
    new_pair,
    new_trainer,
    python,
    same_weights,
    succeed,
    weights,
    write_aligned,
)
from children import command, in_children, succeed_in_children

from hf_dual import DualModel, stages
from hf_dual.data import batching
from hf_dual.models.scorers import Scorer
from hf_dual.stages import corpora

pytestmark = pytest.mark.slow

QUICK = ["--lm_steps", 3, "--warm_start_steps", 3, "--max_steps", 3, "--num_beams", 2, "--vocab_size", 600]
LAUNCH = ["-m", "accelerate.commands.launch"]


def test_a_launch_of_two_processes_matches_one_process_on_the_same_batches(corpus, tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    flags = [*corpus, *QUICK, "--dropout", "0", "--optim", "sgd", "--max_tokens_per_batch", "200", "--use_cpu"]
    flags += ["--vocabulary_share", "1"]  # each process draws its own sample
    launch = [*LAUNCH, "--multi_gpu", "--num_processes", "2", "--num_machines", "1"]
    launch += ["--main_process_ip", "127.0.0.1", "--main_process_port", port, ROOT / "recipes/dsl.py"]
    table = python(*launch, *flags, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"})
    assert table.count("| BLEU en-de") == table.count("| warm start") == 1
    assert len(list((tmp_path / "out/_checkpoints/dsl/checkpoint-3").glob("rng_state_*"))) == 2
    succeed("dsl", *flags, "--gradient_accumulation_steps", "2", "--output_dir", tmp_path / "one")
    assert_close_pairs(tmp_path / "out", tmp_path / "one")


def train_and_predict(arch, folder, accumulation):
    """Five pools, so that the processes meet at the ends of pools that have an odd number of batches."""
    batching.POOL_SIZE = 13
    pair, tokenised = new_pair(arch), []
    encode = pair.encode
    pair.encode = lambda rows: tokenised.extend(rows) or encode(rows)
    stream = datasets.Dataset.from_list([{"en": x, "de": y} for x, y in PAIRS[:61]]).to_iterable_dataset()
    options = {"max_steps": 9, "max_tokens_per_batch": 70, "gradient_accumulation_steps": accumulation}
    trainer = new_trainer(pair, folder, stream, **options)
    trainer.train()
    trainer.save_model()
    count, output = len(tokenised), trainer.predict(PAIRS[100:105])
    print(json.dumps([trainer.args.world_size, count, output.predictions, output.metrics["test_loss"]]))


def test_processes_share_the_tokenising_and_each_evaluation(arch, tmp_path):
    def results(folder, count):
        outputs = succeed_in_children(train_and_predict, arch, tmp_path / folder, 2 // count, count=count)
        return [
            json.loads(next(line for line in out.splitlines() if line.startswith("[") and '"xy"' in line))
            for out in outputs
        ]

    (first, second), (alone,) = results("two", 2), results("one", 1)
    assert (first[0], second[0], alone[0]) == (2, 2, 1)
    assert first[1] + second[1] == alone[1] and first[1] < 0.6 * alone[1]
    assert first[2] == second[2] == alone[2] and len(alone[2]["xy"]) == 5
    assert first[3] == pytest.approx(alone[3], rel=1e-5)
    assert_close_pairs(tmp_path / "two", tmp_path / "one")


def noting_reads(*argv):
    read = corpora.read_corpora
    corpora.read_corpora = lambda *args: print("reads the corpus") or read(*args)
    command(*argv)


@pytest.mark.parametrize("streaming", [[], ["--streaming"]], ids=["in memory", "streamed"])
def test_five_examples_on_two_ranks_finish_and_are_read_once(streaming, tmp_path):
    data, one = write_aligned(tmp_path / "five", PAIRS[:5]), write_aligned(tmp_path / "one", PAIRS[5:6])
    test = write_aligned(tmp_path / "test", PAIRS[6:11])
    argv = ["dsl", "--train", data, "--validation", one, "--test", test, "--source_mono", f"{one}.en", *streaming]
    argv += [*QUICK, "--use_cpu", "--output_dir", tmp_path / "out"]
    main, other = succeed_in_children(noting_reads, *argv, count=2)
    assert "reads the corpus" in main and "reads the corpus" not in other
    assert json.loads((tmp_path / "out/results.json").read_text())["pairs"] == 5


def test_an_error_while_the_main_process_reads_ends_every_process(corpus, tmp_path):
    (tmp_path / "train.de").write_text("Nur eine Zeile.\n")
    codes, outputs = in_children(command, "dsl", *corpus, "--use_cpu", count=2)
    assert codes == [1, 1] and all("train.de" in output and "Traceback" not in output for output in outputs)


@pytest.mark.skipif(torch.cuda.is_available(), reason="with GPUs, the processes do join")
def test_processes_that_did_not_join_are_refused(corpus, tmp_path):
    codes, outputs = in_children(command, "dsl", *corpus, *QUICK, count=2)
    assert codes == [1, 1] and "did not join" in outputs[0] and "--use_cpu" in outputs[0]
    assert not (tmp_path / "out").exists()


def test_accelerate_launch_leaves_no_core_idle_unless_asked(tmp_path):
    script = tmp_path / "threads.py"
    script.write_text("from hf_dual.runtime.processes import *\nuse_idle_cores()\nprint(get_num_threads())")
    env = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    assert python(*LAUNCH, script, env=env) == python(script, env=env)
    assert python(*LAUNCH, "--num_cpu_threads_per_process", 1, script, env=env) == "1\n"


def noting_precision(*argv):
    forward = Scorer.forward

    def noted(scorer, **inputs):
        if scorer.training:
            print(
                "step:",
                type(scorer).__name__,
                torch.is_autocast_enabled("cpu"),
                scorer.model.is_activation_checkpointing,
            )
        return forward(scorer, **inputs)

    Scorer.forward, stages.forecast = noted, lambda run, pair: None  # whose trial passes are no steps
    command(*argv)


def test_every_stage_runs_in_bf16_with_activation_checkpointing_on_two_processes(arch, corpus, tmp_path):
    flags = ["--arch", arch, "--bf16", "--gradient_checkpointing", "--use_cpu", "--load_best_model_at_end", "false"]
    for output in succeed_in_children(noting_precision, "dsl", *corpus, *QUICK, *flags, count=2):
        # Three steps for each LM, and for both directions in the warm start and in DSL.
        assert Counter(re.findall("step: (.*)", output)) == {"LanguageModel True True": 6, "Direction True True": 12}
    pair, warm = (DualModel.from_pretrained(tmp_path / name) for name in ("out", "out/_stages/warm_start"))
    assert {parameter.dtype for scorer in pair.scorers for parameter in scorer.parameters()} == {torch.float32}
    assert not same_weights(pair.xy, warm.xy) and not same_weights(pair.yx, warm.yx)


def test_log_probabilities_stay_in_fp32_under_bf16(arch):
    pair = new_pair(arch)
    inputs = pair.collate(pair.encode(PAIRS[:8]))
    exact = pair(**inputs)
    with torch.autocast("cpu", torch.bfloat16):
        mixed = pair(**inputs)
    for name, (log_p, *_) in mixed.items():
        assert log_p.dtype == torch.float32 and not torch.equal(log_p, exact[name].log_p)
        torch.testing.assert_close(log_p, exact[name].log_p, atol=0.1, rtol=0)  # bf16 itself has steps of 0.5 here


def test_activation_checkpointing_keeps_less_and_gives_the_same_update(arch, tmp_path):
    pairs, kept = [new_pair(arch), new_pair(arch)], [0, 0]
    for index, pair in enumerate(pairs):
        new_trainer(pair, tmp_path, activation_checkpointing=bool(index)).train()

        def count(tensor, index=index):
            kept[index] += tensor.numel()
            return tensor

        with torch.autograd.graph.saved_tensors_hooks(count, lambda tensor: tensor):
            pair.xy.train()(**pair.xy.collate(pair.xy.encode(PAIRS[:8])))
    assert kept[1] < kept[0]
    torch.testing.assert_close(weights(pairs[0]), weights(pairs[1]))

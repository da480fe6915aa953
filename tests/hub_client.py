"""What test_hub.py has its two processes do, since the Hub's client reads its address when it is imported."""

import json
import os
import shlex
import sys
from pathlib import Path

from builders import ENGLISH, PAIRS, hf_dual, new_pair, train, write_aligned
from model_hub import TOKEN
from peft import LoraConfig
from pretrained import llm
from transformers import pipeline

from hf_dual import DualModel


def error_of(function, *args, **kwargs):
    try:
        function(*args, **kwargs)
    except (OSError, ValueError) as error:
        return str(error)


def push(pair_folder):
    Path("secret").mkdir()
    data = ["--train", write_aligned(Path("secret/train").absolute(), PAIRS[:30])]
    data += ["--validation", write_aligned("secret/prüf `daten", PAIRS[30:34])]
    recipe = ["dsl", *data, "--init_from", pair_folder, "--max_steps", 2, "--push_to_hub", "--output_dir"]
    results = {"no token": hf_dual(*recipe, "refused")}
    Path("mine").mkdir()
    Path("mine/corpus.txt").write_text("private text")
    results["recipe"] = hf_dual(*recipe, "mine", "--hub_token", TOKEN)

    os.environ["HF_TOKEN"] = TOKEN
    results["outage"] = hf_dual(*recipe, "flaky")
    results["retry"] = hf_dual(*shlex.split(results["outage"][2].rpartition("hf-dual ")[2]))

    base, config = llm(Path("llm")), LoraConfig(r=2, init_lora_weights=False)
    adapted = DualModel.from_model(base, source_lang="en", target_lang="de", peft_config=config)
    train(adapted, "adapted", save_strategy="steps")
    results["adapters"] = hf_dual("push", "adapted/checkpoint-1", "tester/adapted", "--public")

    pair = DualModel.from_pretrained(pair_folder)
    results["first commit"] = pair.push_to_hub("tester/pair", private=False).oid
    new_pair().with_language_models([]).push_to_hub("tester/pair", private=False)
    DualModel.from_pretrained("mine").push_to_hub("pair", revision="tuned", private=False)
    results["private"] = error_of(pair.push_to_hub, "tester/mine", private=False)
    results["forbidden"] = error_of(pair.push_to_hub, "tester/forbidden")
    results["public"] = error_of(pair.push_to_hub, "tester/pair")

    # The highest loss counts as best, which makes it the first checkpoint and not the last.
    options = {"save_strategy": "steps", "save_steps": 1, "eval_strategy": "steps", "eval_steps": 1, "max_steps": 3}
    options |= {"load_best_model_at_end": True, "metric_for_best_model": "loss", "greater_is_better": True}
    train(new_pair(), "best", PAIRS[:4], PAIRS[:4], lambda_xy=0, lambda_yx=0, push_to_hub=True, **options)
    return results


def load(first_commit):
    Path("tester").mkdir()  # a folder of the owner's name must not hide the Hub

    def translations(name, **options):
        return pipeline("dual-translation", model=name, **options)(ENGLISH[:5], n_best=2)

    return {
        "adapters": DualModel.from_pretrained("tester/adapted").score(PAIRS[:1])[0],
        "no token": error_of(DualModel.from_pretrained, "tester/mine"),
        "no revision": error_of(DualModel.from_pretrained, "tester/pair", revision="nope"),
        "private": translations("tester/mine", token=TOKEN),
        "branch": translations("tester/pair", revision="tuned"),
        "commit": translations("tester/pair", revision=first_commit),
        "command": hf_dual("translate", "tester/pair", "--revision", "tuned", "--to", "de", stdin=ENGLISH[0]),
    }


if __name__ == "__main__":
    print(json.dumps({"push": push, "load": load}[sys.argv[1]](sys.argv[2])))

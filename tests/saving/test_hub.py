import json

import pytest
from builders import ENGLISH, PAIRS, ROOT, python
from huggingface_hub import ModelCard
from model_hub import TOKEN, ModelHub
from transformers import pipeline

from hf_dual import DualModel

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def hub():
    with ModelHub() as server:
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    return tmp_path_factory.mktemp("work")


@pytest.fixture(scope="module")
def pushed(hub, work, pair_folder):
    output = python(ROOT / "tests/hub_client.py", "push", pair_folder, env=hub.environment(work / "home"), cwd=work)
    return json.loads(output)


@pytest.fixture(scope="module")
def loaded(hub, pushed, tmp_path_factory):
    empty = tmp_path_factory.mktemp("elsewhere")
    script = ROOT / "tests/hub_client.py"
    return json.loads(python(script, "load", pushed["first commit"], env=hub.environment(empty), cwd=empty))


def test_a_pushed_pair_translates_alike_in_a_fresh_process(loaded, work, pair_folder):
    def expected(folder):
        ranked = pipeline("dual-translation", model=str(folder))(ENGLISH[:5], n_best=2)
        return [[pytest.approx(hypothesis, abs=1e-4) for hypothesis in some] for some in ranked]

    assert loaded["private"] == loaded["branch"] == expected(work / "mine")
    assert loaded["commit"] == expected(pair_folder) != loaded["branch"]
    assert loaded["command"][:2] == [0, loaded["branch"][0][0]["translation_text"] + "\n"]


def test_a_checkpoint_of_adapters_is_pushed_with_its_base(hub, loaded, work):
    (expected,) = DualModel.from_pretrained(work / "adapted/checkpoint-1").score(PAIRS[:1])
    assert loaded["adapters"] == pytest.approx(expected, abs=1e-3)
    assert sum(name.endswith("/model.safetensors") for name in hub.files("tester/adapted")) == 1


def test_a_private_pair_needs_a_token_and_a_public_repository_takes_none(hub, pushed, loaded):
    assert hub.repos["tester/mine"]["private"] and "needs a token" in loaded["no token"]
    assert hub.repos["tester/best"]["private"] and hub.repos["tester/flaky"]["private"]
    assert not hub.repos["tester/adapted"]["private"] and "This push is public" in pushed["adapters"][2]
    assert "exists and is private" in pushed["private"]
    assert "exists and is public" in pushed["public"] and "revision" in loaded["no revision"]


def test_a_missing_token_stops_the_run_before_it_trains(pushed, work):
    status, _, notes = pushed["no token"]
    assert status == 1 and "hf auth login" in notes and not (work / "refused").exists()


def test_a_refusal_gives_the_servers_reason(pushed):
    assert "You lack the rights of this namespace" in pushed["forbidden"]


def test_only_the_pair_is_uploaded(hub, pushed, work):
    files = hub.files("tester/mine")
    assert {name.partition("/")[0] for name in files} == {
        *("README.md", "config.json", "results.json", "report-figures", "_fingerprints.json"),
        *("en-de", "de-en", "lm-en", "lm-de"),
    }
    everything = b"".join(files.values())
    for private in (TOKEN, "secret/", str(work), PAIRS[0][0], PAIRS[30][0]):
        assert private.encode() not in everything
    assert TOKEN not in (work / "mine/_run.json").read_text()


def test_a_later_push_removes_what_the_pair_no_longer_has(hub, pushed):
    assert {name.partition("/")[0] for name in hub.files("tester/pair")} == {
        "README.md",
        "config.json",
        "en-de",
        "de-en",
    }


def test_the_model_card(hub, pushed, work):
    card = ModelCard(hub.files("tester/mine")["README.md"].decode())
    assert (card.data.language, card.data.pipeline_tag) == (["en", "de"], "translation")
    final = json.loads((work / "mine/results.json").read_text())["systems"][-1]["scores"]["en-de"]
    first = card.data.eval_results[0]
    assert (first.metric_value, first.metric_args["signature"]) == (round(final["bleu"], 2), final["bleu_signature"])
    for part in (
        'model="tester/mine"',
        "train (29 pairs)",
        "λ 0 and 0",
        "2 steps of",
        "`prüf  daten (4 pairs)`",
        "ICML 2017",
    ):
        assert part in card.text
    assert pushed["recipe"][1].strip() in card.text
    reloaded = hub.files("tester/pair", "tuned")["README.md"].decode()
    assert reloaded == str(card.content).replace("tester/mine", "tester/pair")


def test_a_failed_upload_loses_nothing_and_its_advice_works(hub, pushed, work):
    status, table, notes = pushed["outage"]
    assert status == 1 and "| plain training" in table and "safe in flaky" in notes and pushed["retry"][0] == 0
    assert hub.files("tester/flaky")["en-de/model.safetensors"] == (work / "flaky/en-de/model.safetensors").read_bytes()


def test_the_trainer_pushes_the_best_checkpoint(hub, pushed, work):
    def weights(step):
        return (work / f"best/checkpoint-{step}/de-en/model.safetensors").read_bytes()

    assert hub.files("tester/best")["de-en/model.safetensors"] == weights(1) != weights(3)
    assert weights(2) in hub.blobs.values()  # pushed while the training went on

"""Data sets in the Hub's layouts, through the real `load_dataset`, and training text that streams."""

import json
from collections import Counter
from itertools import islice

import datasets
import pyarrow
import pytest
import yaml
from builders import PAIRS, ROOT, fail, hf_dual, new_pair, python, same_weights, succeed, train, write_aligned
from hub_server import environment, serving
from pyarrow import parquet

from hf_dual import DualModel, stages
from hf_dual.data import loading, mixing
from hf_dual.data.corpus import open_corpus
from hf_dual.data.filters import RowFilter
from hf_dual.data.formats import hub
from hf_dual.data.request import Request
from hf_dual.plan.reading import read_flags

pytestmark = pytest.mark.slow

SPLITS = {"train": PAIRS[:300], "validation": PAIRS[300:305], "test": PAIRS[305:312]}
QUICK = ["--lm_steps", "2", "--warm_start_steps", "2", "--max_steps", "2", "--num_beams", "1"]
REQUEST = Request(("en", "de"))


def write_shards(folder, split, pairs, shards, other="de", row_group=50):
    folder.mkdir(parents=True, exist_ok=True)
    for shard, part in enumerate(mixing.chunks(pairs, len(pairs) // shards)):
        table = pyarrow.Table.from_pylist([{"translation": {other: y, "en": x}} for x, y in part])
        parquet.write_table(table, folder / f"{split}-{shard:05}-of-{shards:05}.parquet", row_group_size=row_group)


@pytest.fixture
def wmt(tmp_path):
    """wmt14's layout: a folder of sharded Parquet for each config, and a card that lists them with their sizes."""
    folder, card = tmp_path / "wmt14", {"configs": [], "dataset_info": []}
    for other in ("de", "fr"):
        config = f"{other}-en"
        for split, pairs in SPLITS.items():
            own = pairs if other == "de" else [(x, "Non.") for x, _ in pairs]
            write_shards(folder / config, split, own, 3 if split == "train" else 1, other)
        files = [{"split": split, "path": f"{config}/{split}-*"} for split in SPLITS]
        features = [{"name": "translation", "dtype": {"translation": {"languages": [other, "en"]}}}]
        sizes = [{"name": split, "num_bytes": 1, "num_examples": len(pairs)} for split, pairs in SPLITS.items()]
        card["configs"].append({"config_name": config, "data_files": files})
        card["dataset_info"].append({"config_name": config, "features": features, "splits": sizes})
    (folder / "README.md").write_text(f"---\n{yaml.safe_dump(card)}---\n")
    return folder


def printed(text, languages=("en", "de")):
    return [tuple(json.loads(line)[lang] for lang in languages) for line in text.splitlines()]


@pytest.mark.parametrize("card", [True, False], ids=["with its card", "without"])
def test_the_config_is_found_in_either_order_with_its_splits(wmt, card):
    if not card:
        (wmt / "README.md").unlink()
    assert printed(succeed("data", wmt)) == SPLITS["train"]
    assert (
        printed(succeed("data", wmt, "--source_lang", "de", "--target_lang", "en", "--split", "test")) == SPLITS["test"]
    )
    assert {y for _, y in printed(succeed("data", wmt, "--target_lang", "fr"), ("en", "fr"))} == {"Non."}


def test_an_unknown_config_or_split_lists_those_present(wmt):
    assert "configs: de-en, fr-en" in fail("data", wmt, "--target_lang", "cs")
    assert "It has train, validation, test" in fail("data", wmt, "--split", "tuning")
    assert "no Hub data set" in fail("data", "nobody/nothing")


@pytest.mark.parametrize("suffix", ["jsonl", "tsv"])
def test_flat_columns_and_a_split_named_val(tmp_path, suffix):
    pairs = [('"Hi," he said.', "NA"), ("null", '"Ja."')]
    for split, rows in {"train": pairs, "val": pairs[1:]}.items():
        lines = (
            [json.dumps({"en": x, "de": y}) for x, y in rows]
            if suffix == "jsonl"
            else ["en\tde", *map("\t".join, rows)]
        )
        (tmp_path / f"{split}.{suffix}").write_text("\n".join(lines) + "\n")
    corpus = open_corpus(tmp_path, REQUEST)
    assert (list(corpus), list(corpus.splits["validation"])) == (pairs, pairs[1:])


BY_ID = """
import json, os, sys
def loopback_only(event, arguments):
    if event == "socket.getaddrinfo" and arguments[0] != "127.0.0.1":
        print("about to look up", arguments[0], file=sys.stderr)
        os._exit(3)
sys.addaudithook(loopback_only)
import datasets.config, pathlib
from hf_dual import cli, stages
from hf_dual.data import loading
datasets.config.USE_PARQUET_EXPORT = False  # or it asks a second host for the data set's sizes
datasets.config.SLEEP_TIME_ON_THREADS_SHUTDOWN = 0.2  # after each pass over a stream
loading.WINDOW = 100  # so that 300 pairs are too many to keep
flags = ["--train", "wmt/wmt14", "--source_lang", "en", "--target_lang", "de", "--output_dir", "out"]
flags += ["--hub_token", "hf_private"]
cli.main(["dsl", *flags, "--streaming", *sys.argv[1:]])
assert not list(pathlib.Path(datasets.config.HF_CACHE_HOME).rglob("train*")), "streaming downloaded the corpus"
print(json.dumps(stages.start([*flags, "--overwrite_output_dir"]).corpora.train))
"""


def test_the_whole_recipe_streams_a_data_set_by_id_from_a_loopback_server(wmt, tmp_path):
    (tmp_path / "work/wmt").mkdir(parents=True)  # a folder of the owner's name must not hide the Hub
    with serving(wmt, "wmt/wmt14", token="hf_private") as endpoint:
        output = python("-c", BY_ID, *QUICK, env=environment(endpoint, tmp_path / "home"), cwd=tmp_path / "work")
    assert "Scores on 7 test pairs" in output
    assert list(map(tuple, json.loads(output.splitlines()[-1]))) == SPLITS["train"]
    assert DualModel.from_pretrained(tmp_path / "work/out").lms


def test_a_pass_over_a_stream_fetches_each_byte_about_once():
    assert "times: met" in python(ROOT / "benchmarks/hub_traffic.py", "--megabytes", 6, "--rows", 500)


def sorted_corpus(count):
    return [(f"{number} a", f"{number} b") for number in range(count)]


def assert_mixed(rows, count, tolerance):
    """Every row comes once, and the first, a middle and the last thousand are each spread over the whole corpus."""
    numbers = [int(x.split()[0]) for x, _ in rows]
    assert sorted(numbers) == list(range(count))
    for start in (0, count // 2, count - 1000):
        quarters = Counter(4 * number // count for number in numbers[start : start + 1000])
        assert all(abs(quarters[quarter] - 250) < tolerance for quarter in range(4)), quarters


@pytest.mark.parametrize("streaming", [False, True])
def test_a_sorted_file_many_windows_long_is_mixed(streaming, tmp_path, monkeypatch):
    monkeypatch.setattr(mixing, "WINDOW", 2000)
    monkeypatch.setattr(mixing, "_BLOCK", 5)
    corpus = open_corpus(write_aligned(tmp_path / "c", sorted_corpus(40_000)), REQUEST)
    rows = loading.training_rows(corpus, RowFilter(), streaming)
    first = list(mixing.shuffled(rows, "1"))
    assert isinstance(rows, mixing.Stream) == streaming and mixing.size(rows) == 40_000
    assert_mixed(first, 40_000, tolerance=80)
    assert first == list(mixing.shuffled(rows, "1")) != list(mixing.shuffled(rows, "2"))


def test_a_sorted_remote_stream_is_mixed_by_its_row_groups(tmp_path, monkeypatch):
    monkeypatch.setattr(hub, "WINDOW", 2500)
    monkeypatch.setattr(datasets.config, "SLEEP_TIME_ON_THREADS_SHUTDOWN", 0.2)
    write_shards(tmp_path, "train", sorted_corpus(20_000), shards=2, row_group=50)
    stream = datasets.load_dataset(str(tmp_path), split="train", streaming=True)
    assert_mixed(open_corpus(stream, REQUEST).read_mixed("1"), 20_000, tolerance=130)


def test_a_remote_stream_is_sampled_and_not_read_whole_before_training(monkeypatch):
    def endless():
        for number in range(10**9):
            assert number < 5000
            yield {"en": f"{number} a", "de": "" if number % 2 else f"{number} b"}

    for module in (hub, loading):
        monkeypatch.setattr(module, "WINDOW", 500)
    rows = loading.training_rows(
        open_corpus(datasets.IterableDataset.from_generator(endless), REQUEST), RowFilter(), True
    )
    assert rows.size is None and all(all(pair) for pair in islice(mixing.shuffled(rows, "1"), 300))


def test_the_trainer_takes_an_iterable_data_set_past_its_end(tmp_path, monkeypatch):
    monkeypatch.setattr(loading, "WINDOW", 4)
    stream = datasets.Dataset.from_list([{"en": x, "de": y} for x, y in PAIRS[:8]]).to_iterable_dataset()
    streamed, listed = (train(new_pair(), tmp_path, data, max_steps=3).model for data in (stream, PAIRS[:8]))
    assert not same_weights(streamed, new_pair())
    assert streamed.score(PAIRS[:2]) == [pytest.approx(scores, abs=1e-3) for scores in listed.score(PAIRS[:2])]


@pytest.mark.parametrize("flags", [[], ["--streaming"]], ids=["in memory", "streamed"])
def test_filters_holding_out_and_monolingual_text(flags, tmp_path, caplog):
    caplog.set_level("INFO")
    bad = [PAIRS[0], ("", "Leer."), ("w " * 51, "w " * 51)]
    data, test = write_aligned(tmp_path / "c", PAIRS[:200] + bad), write_aligned(tmp_path / "test", PAIRS[199:202])
    (tmp_path / "mono.txt").write_text("".join(f"{x}\n\n" for x, _ in PAIRS[:200]) + "More text.\n")
    flags = [*flags, "--train", data, "--test", test, "--source_mono", str(tmp_path / "mono.txt"), "--deduplicate"]
    corpora = stages.start([*flags, "--output_dir", str(tmp_path / "out")]).corpora
    assert "203 rows; dropped 1 as duplicates (--deduplicate), 1 with an empty side, 1 with more than 50" in caplog.text
    held = {sentence for pair in corpora.validation + corpora.test for sentence in pair}
    kept = [pair for pair in PAIRS[:200] if held.isdisjoint(pair)]
    assert len(corpora.validation) == 10 and sorted(mixing.shuffled(corpora.train, "1")) == sorted(kept)
    monolingual = {x for x, _ in PAIRS[:200]} - held | {"More text."}
    assert sorted(mixing.shuffled(corpora.texts[0], "1")) == sorted([x for x, _ in kept] + list(monolingual))


@pytest.mark.parametrize("flags", [[], ["--streaming"]], ids=["in memory", "streamed"])
def test_a_fault_at_the_very_end_stops_the_run_before_training(flags, tmp_path):
    data = write_aligned(tmp_path / "c", PAIRS)
    with open(f"{data}.de", "a") as file:
        file.write("Eine zu viel.\n")
    status, _, notes = hf_dual("dsl", "--train", data, *flags, *QUICK, "--output_dir", tmp_path / "out")
    assert status == 1 and "has 400 lines" in notes and not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("name", "vocabulary"), [("wmt14-en-de", 50000), ("wmt14-en-fr", 30000), ("wmt17-en-zh", 30000)]
)
def test_the_shipped_configs_give_the_papers_setting(name, vocabulary):
    flags = read_flags(["--config", str(ROOT / f"recipes/configs/{name}.yaml")])
    data, model, training = flags.data, flags.model, flags.training
    assert (data.train, data.source_lang, data.target_lang) == (f"wmt/{name[:5]}", "en", name[-2:]) and data.streaming
    assert (model.preset, model.vocab_size, model.num_beams, training["lambda_xy"]) == ("paper", vocabulary, 12, 0.01)

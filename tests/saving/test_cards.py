"""A card is for everybody: it has none of the user's sentences or folders, and it describes the weights beside it."""

import json
import shutil

import pytest
from builders import PAIRS, contents, fail, hf_dual, new_pair, succeed, write_aligned
from huggingface_hub import ModelCard

from hf_dual import DualModel
from hf_dual.evaluation import tuning
from hf_dual.storage.card import publishable

pytestmark = pytest.mark.slow

TESTED = PAIRS[300:330]
METRIC = """
import datasets
import evaluate
class Length(evaluate.Metric):
    def _info(self):
        text = datasets.Value("string")
        return evaluate.MetricInfo("", "", datasets.Features({"predictions": text, "references": text}))
    def _compute(self, predictions, references):
        return {"scores": [float(len(text)) for text in predictions]}
"""


def quoted(text):
    return sum(sentence in text for pair in TESTED for sentence in pair)


@pytest.fixture(scope="module")
def finished(pair_folder, tmp_path_factory):
    """The flags and the folder of a run in which dual inference changes translations."""
    folder = tmp_path_factory.mktemp("cards") / "the client's"
    folder.mkdir()
    (folder / "length.py").write_text(METRIC)
    flags = ["dsl", "--init_from", pair_folder, "--train", write_aligned(folder / "train", PAIRS[:40])]
    flags += ["--validation", write_aligned(folder / "val", PAIRS[40:44]), "--max_steps", 0, "--lambda_xy", 0]
    flags += ["--test", write_aligned(folder / "test", TESTED), "--metrics", "bleu", folder / "length.py"]

    def tune(pair, *args, **kwargs):
        pair.config.inference_weights = {"en-de": {"alpha": 0.0}, "de-en": {"alpha": 0.0}}

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tuning, "tune", lambda *args, **kwargs: tune(*args) or {})
        succeed(*flags, "--output_dir", folder / "out")
    return flags, folder / "out"


@pytest.fixture
def run(finished, tmp_path):
    flags, folder = finished
    return [*flags, "--output_dir", shutil.copytree(folder, tmp_path / "out")]


def test_only_the_local_report_quotes_and_no_file_of_the_pair_names_a_folder(finished):
    _, out = finished
    assert quoted((out / "report.md").read_text()) >= 10 and "length.py" in (out / "README.md").read_text()
    for path, content in contents(out).items():
        if path.name not in ("report.md", "plan.yaml") and not path.relative_to(out).parts[0].startswith("_"):
            text = content.decode(errors="replace")
            assert not quoted(text) and "client" not in text and out.parts[2] not in text, path


def test_a_changed_flag_rewrites_the_documents_of_a_finished_run(run):
    out, weights = run[-1], (run[-1] / "en-de/model.safetensors").read_bytes()
    before = (out / "report.md").read_text()
    with open(out / "README.md", "a") as card:
        card.write("\nMy own section.\n")
    assert "finished already" in hf_dual(*run, "--report_sentences", 0, "--license", "mit")[2]
    card = ModelCard.load(out / "README.md")
    assert card.data.license == "mit" and "My own section." in card.text and card.data.eval_results
    assert DualModel.from_pretrained(out).config.licenses == ["mit"] and not quoted((out / "report.md").read_text())
    succeed(*run)
    assert (out / "report.md").read_text() == before and (out / "en-de/model.safetensors").read_bytes() == weights


def test_an_edited_report_is_not_rewritten(run):
    (report := run[-1] / "report.md").write_text(mine := report.read_text() + "My remark.")
    assert "has been edited" in fail(*run, "--report_sentences", 1) and report.read_text() == mine


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_the_card_of_an_earlier_release_loses_its_quotations_and_folders_and_nothing_else(line_end, run, tmp_path):
    out, mine = run[-1], "<table>\n<tr><th>Mine</th></tr>\n</table>\n\n| a | `b/c` |\n"
    card, changes = (out / "README.md").read_text(), "## What dual inference changed"
    start, end = card[: card.index(changes)], card[card.index("\n## Data") :] + mine
    old = start + changes + (out / "report.md").read_text().partition(changes)[2]
    old += end.replace("'length.py'", r"'/home/x/my client/length.py'")
    (out / "README.md").write_bytes(old.replace("\n", line_end).encode())
    DualModel.from_pretrained(out).save_pretrained(tmp_path / "copy")
    assert quoted(old) and (tmp_path / "copy/README.md").read_text() == card + mine


@pytest.mark.parametrize("path", ["/a/secret/m", "secret/m", "~/secret/m", r"C:\\secret\\m", "../secret/m/"])
def test_a_path_in_any_setting_is_cut_and_a_hub_id_is_not(path):
    card = publishable(f"## Settings\n\n| metrics | `['{path}']` |\n| other | `{path}` |\n| model | `owner/name` |\n")
    assert "secret" not in card and "['m" in card and "owner/name" in card


def test_assembling_over_a_run_is_as_a_recipe(run, published):
    out = run[-1]
    assemble = ["assemble", "--model", published("t5"), "--output_dir", out, "--overwrite_output_dir"]
    card = (out / "README.md").read_bytes()
    (out / "README.md").write_bytes(card + b"Mine.")
    before = contents(out)
    assert "has been edited" in fail(*assemble) and contents(out) == before
    (out / "README.md").write_bytes(card)
    assert "is an input" in fail(*assemble, "--model", out / "_stages/warm_start/en-de", "--dtype", "bfloat16")
    succeed(*assemble)
    assert not {"results.json", "report.md", "report-figures", "_run.json", "plan.yaml"} & {
        path.name for path in out.iterdir()
    }
    assert "already holds a finished model" in fail(*run)


def test_saving_other_weights_drops_the_old_scores_and_keeps_an_edited_card(run):
    out = run[-1]
    DualModel.from_pretrained(out).save_pretrained(out)
    assert (out / "results.json").exists() and not list(out.glob("*.orig"))
    (out / "README.md").write_text(mine := (out / "README.md").read_text() + "Mine.")
    new_pair().save_pretrained(out)
    assert not (out / "results.json").exists() and (out / "README.md.orig").read_text() == mine


def test_a_licence_of_its_own_keeps_its_name_and_link(published, tmp_path):
    base = shutil.copytree(published("t5"), tmp_path / "base")
    terms = {"license": "other", "license_name": "maker-1.0", "license_link": "https://example.com/terms"}
    (base / "README.md").write_text(f"---\n{json.dumps(terms)}\n---\n")
    succeed("assemble", "--model", base, "--output_dir", tmp_path / "pair")
    succeed("export", tmp_path / "pair", "--output_dir", tmp_path / "plain")
    for card in ("pair/README.md", "plain/en-de/README.md"):
        assert terms.items() <= ModelCard.load(tmp_path / card).data.to_dict().items()
    succeed("assemble", "--model", base, "--license", "mit", "--output_dir", tmp_path / "mit")
    assert "maker" not in (tmp_path / "mit/README.md").read_text()


@pytest.mark.parametrize("family", ["opus", "m2m100", "nllb", "t5", "llm"])
def test_neither_a_pretrained_pair_nor_its_export_names_a_folder(family, published, tmp_path):
    succeed("assemble", "--model", published(family), "--use_peft", "--output_dir", tmp_path / "pair")
    succeed("export", tmp_path / "pair", "--ctranslate2", "--output_dir", tmp_path / "plain")
    assert [path for path, content in contents(tmp_path).items() if tmp_path.parts[2].encode() in content] == []

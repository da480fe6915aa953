"""Rows keep their languages, their partners and their other columns."""

import json
import random
import re
import unicodedata

import pytest
from builders import ENGLISH, GERMAN, PAIRS, fail, hf_dual, succeed, write_aligned
from hypothesis import given
from hypothesis import strategies as some

from hf_dual import InputError
from hf_dual.data.corpus import open_corpus
from hf_dual.data.grammar import generate_pairs
from hf_dual.data.request import Request

pytestmark = pytest.mark.slow

LANGUAGES = ["--source_lang", "en", "--target_lang", "de"]
UNNAMED = {
    "a.tsv": "A dog.\tUn chien.\n",
    "b.csv": "source,target\nA dog.,Un chien.\n",
    "c.txt": "A dog. ||| Un chien.\n",
    "d.jsonl": '["A dog.", "Un chien."]\n',
    "e.json": '[{"src": "A dog.", "tgt": "Un chien."}]',
}


def rows(output):
    return [json.loads(line) for line in output.splitlines()]


@pytest.mark.parametrize("name", [*UNNAMED, "two files"])
def test_text_that_does_not_name_its_languages_needs_the_flags(name, write, tmp_path):
    data = write(name, UNNAMED[name]) if name in UNNAMED else f"{write('x', 'A dog.')}::{write('y', 'Un chien.')}"
    for command in (["data"], ["dsl", "--output_dir", tmp_path / "out", "--train"]):
        assert "Give --source_lang and --target_lang." in fail(*command, data)
        assert "Give --source_lang." in fail(*command, data, "--target_lang", "fr")
    assert rows(succeed("data", data, *LANGUAGES[:3], "fr")) == [{"en": "A dog.", "fr": "Un chien."}]


def test_two_models_need_their_languages(published, tmp_path):
    models = ["--forward_model", published("t5"), "--backward_model", published("t5")]
    assert "--source_lang and --target_lang" in fail("assemble", *models, "--output_dir", tmp_path)


@pytest.mark.parametrize(("command", "name"), [("check --to de", "flags"), ("score", "gap"), ("score", "is_copy")])
def test_a_column_that_is_named_like_a_result_is_kept(command, name, pair_folder, write):
    path = write("d.csv", f"en,de,{name},other_{name}\nA dog runs.,Ein Hund läuft.,mine,mine too\n")
    (row,) = rows(succeed(*command.split(), pair_folder, "--data", path))
    assert (row[f"other_other_{name}"], row[f"other_{name}"]) == ("mine", "mine too") and row.get(name) != "mine"


def test_the_ids_of_xml_and_of_nested_records_are_kept(pair_folder, write):
    sides = '<tuv xml:lang="en"><seg>A dog.</seg></tuv><tuv xml:lang="de"><seg>Ein Hund.</seg></tuv>'
    wmt = '<src lang="en"><seg id="4">A dog.</seg></src><ref lang="de"><seg id="4">Ein Hund.</seg></ref>'
    files = {
        "d.tmx": (f'<tmx><body><tu tuid="7"><note>Hm</note>{sides}</tu></body></tmx>', {"tuid": "7", "note": "Hm"}),
        "d.xml": (f'<dataset><doc id="news">{wmt}</doc></dataset>', {"doc": "news", "seg": "4"}),
        "d.jsonl": ('{"id": 1, "translation": {"en": "A", "de": "B", "id": 2}}', {"id": 2, "other_id": 1}),
    }
    for name, (content, expected) in files.items():
        assert expected.items() <= rows(succeed("score", pair_folder, "--data", write(name, content)))[0].items()


@pytest.mark.parametrize("flags", [[], ["--source_column", "en", "--target_column", "de"]])
def test_a_header_settles_a_table_with_empty_cells(flags, write):
    path = write("d.csv", "id,en,de,status,comment\n1,A dog.,Ein Hund.,ok,\n2,A cat.,Eine Katze.,ok,check this\n")
    assert rows(succeed("data", path, *flags)) == [
        {"en": "A dog.", "de": "Ein Hund."},
        {"en": "A cat.", "de": "Eine Katze."},
    ]


CELLS = some.sampled_from(["", "en", "de", "ok", "1", "A dog.", "Ein Hund.", "source", "check this"])


@given(some.lists(some.lists(CELLS, min_size=1, max_size=6), min_size=1, max_size=4))
def test_any_table_gives_pairs_or_a_message(tmp_path_factory, table):
    (path := tmp_path_factory.getbasetemp() / "any.csv").write_text("\n".join(map(",".join, table)))
    try:
        assert {len(row) for row in open_corpus(path, Request(("en", "de")))} <= {2}
    except InputError as error:
        assert str(path) in str(error)


def shift_line(*argv):
    status, _, notes = hf_dual(*argv)
    assert status == (argv[0] == "evaluate"), notes
    return (found := re.search(r"about \w+ (\d+), the two sides look shifted", notes)) and int(found[1])


@pytest.mark.parametrize(("moved", "to"), [(100, 600), (599, 100), (100, 200)])
def test_a_moved_line_is_named(moved, to, tmp_path, write):
    english, german = map(list, zip(*generate_pairs(600), strict=True))
    assert not shift_line("data", write_aligned(tmp_path / "d", [*zip(english, german, strict=True)]))
    german.insert(to, german.pop(moved))
    table = write("d.tsv", "".join(f"{x}\t{y}\n" for x, y in zip(english, german, strict=True)))
    for data in (write_aligned(tmp_path / "d", [*zip(english, german, strict=True)]), table):
        assert abs(shift_line("data", data, *LANGUAGES) - 101) <= 3


def test_a_shift_is_named_in_training_in_evaluation_and_in_a_system(pair_folder, tmp_path, write):
    from hf_dual import InputError, stages

    shifted = write_aligned(tmp_path / "shifted", [*zip(ENGLISH[:90], GERMAN[:30] + GERMAN[31:91], strict=True)])
    evaluate = ["evaluate", pair_folder, "--to", "de", "--num_beams", 1, "--no_dual", "--data"]
    system = ["--system", f"{shifted}.de"]
    assert abs(shift_line(*evaluate, shifted) - 31) <= 3
    assert abs(shift_line(*evaluate, write_aligned(tmp_path / "d", PAIRS[:90]), *system) - 31) <= 3
    with pytest.raises(InputError, match="of its 90 rows are shifted"):
        stages.start(train=shifted, output_dir=tmp_path / "out")


def test_rows_whose_numbers_agree_are_not_shifted_whatever_their_lengths(tmp_path):
    misleading = [*zip(ENGLISH[:90], GERMAN[:30] + GERMAN[31:91], strict=True)]
    assert shift_line("data", write_aligned(tmp_path / "d", misleading))
    dated = [(f"{1100 + year}: {x}", f"{1100 + year}: {y}") for year, (x, y) in enumerate(misleading)]
    assert not shift_line("data", write_aligned(tmp_path / "d", dated))
    english, german = ([f"{1100 + year}: {text}" for year, text in enumerate(side)] for side in (ENGLISH, GERMAN))
    assert shift_line(
        "data", write_aligned(tmp_path / "d", [*zip(english[:90], german[:30] + german[31:91], strict=True)])
    )


def test_noise_and_sorting_are_no_shift(tmp_path):
    pairs, rng = generate_pairs(3000), random.Random(0)
    noisy = [(x, rng.choice(pairs)[1] if rng.random() < 0.3 else y) for x, y in pairs]
    for corpus in (noisy, sorted(pairs), sorted(pairs, key=lambda pair: len(pair[0]))):
        assert not shift_line("data", write_aligned(tmp_path / "d", corpus))


def test_the_verses_of_an_ebible_range_are_joined_on_both_sides(tmp_path):
    verses = [
        ("A b.", "C."),
        ("<range>", "D."),
        ("E.", "F g."),
        ("H.", "<range>"),
        ("<range>", "<range>"),
        ("I.", "J."),
    ]
    verses += [("K l.", "M."), ("<range>", "")]
    data = write_aligned(tmp_path / "bible", verses)
    assert [tuple(row.values()) for row in rows(succeed("data", data))] == [
        ("A b.", "C. D."),
        ("E. H.", "F g."),
        ("I.", "J."),
    ]
    assert "<range>" not in succeed("data", f"{data}.en", "--monolingual")


@pytest.mark.parametrize("decomposed", ["system", "references"])
def test_equal_text_scores_100_however_its_accents_are_stored(decomposed, pair_folder, tmp_path, write):
    forms = {
        name: [unicodedata.normalize("NFD" if name == decomposed else "NFC", y) for y in GERMAN[:20]]
        for name in ("system", "references")
    }
    data = write_aligned(tmp_path / "d", [*zip(ENGLISH[:20], forms["references"], strict=True)])
    flags = ["--to", "de", "--num_beams", 1, "--system", write("system.de", "\n".join(forms["system"])), "--json"]
    scores = json.loads(succeed("evaluate", pair_folder, "--data", data, "--metrics", "ter", *flags))["systems"][-1][
        "scores"
    ]
    assert forms["system"] != forms["references"]
    assert [scores["en-de"][name] for name in ("bleu", "chrf", "ter")] == pytest.approx([100, 100, 0])


@pytest.mark.parametrize("depth", [900, 5000])
def test_deep_nesting_is_refused(depth, pair_folder, write):
    record = '{"en": "A", "de": "B"}\n{"en": "A", "de": "B", "x": ' + "[" * depth + "]" * depth + "}"
    unit = f'<tmx>\n<tu><tuv xml:lang="en"><seg>{"<hi>" * depth}A{"</hi>" * depth}</seg></tuv></tu></tmx>'
    for path in (write("d.jsonl", record), write("d.tmx", unit)):
        assert re.search("line 2|nested", fail("score", pair_folder, "--data", path))


@pytest.mark.parametrize("command", ["score", "check --to de", "evaluate", "tune"])
def test_a_command_without_language_flags_does_not_advise_them(command, pair_folder, write):
    message = fail(*command.split(), pair_folder, "--data", write("d.csv", "en,fr\nA dog.,Un chien.\n"))
    assert "a model of en and de" in message and "--source_lang" not in message


def test_a_flores_folder_gets_the_way_to_give_it(tmp_path):
    (folder := tmp_path / "flores/devtest").mkdir(parents=True)
    for name in ("deu_Latn", "eng_Latn", "fra_Latn"):
        (folder / f"{name}.devtest").write_text("A sentence.\n")
    assert f"{folder}/eng_Latn.devtest::{folder}/deu_Latn.devtest" in fail("data", folder.parent)

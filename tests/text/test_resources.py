"""Glossaries and memories as Excel, OmegaT, Trados and DeepL write them."""

import json

import openpyxl
import pytest
from builders import fail, succeed
from stand_ins import document, marked, writing

from hf_dual.text.resources import Encoded
from hf_dual.text.translator import LineTranslator

TERMS = {"dog": ["Köter"], "red ball": ["roter Ball"]}


def terms(pair, data, to="de"):
    found = LineTranslator.open(pair, to, glossary=data).glossary.terms.values()
    return {term.source: term.targets for some in found for term in some}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "g.txt",
            "# Glossary -*- coding: utf-8 -*-\ndog\tKöter\nred ball\troter Ball\tNot for cars.\n",
        ),
        ("g.utf8", "dog\tKöter\tOnly of a bad dog, you see.\nred ball\troter Ball\n"),
        ("g.csv", "dog,Köter,EN,DE\ndog,chien,EN,FR\nHund,dog,DE,EN\nred ball,roter Ball,EN,DE\n"),
        ("g.csv", "ID;Term (EN);Term (DE)\n1;dog;Köter\n2;red ball;roter Ball\n"),
    ],
)
def test_a_glossary_of_another_tool(trained, write, name, text):
    assert terms(trained, write(name, text)) == TERMS


def test_each_direction_has_its_own_entries_of_deepl(trained, write):
    assert terms(trained, write("g.csv", "dog,Köter,EN,DE\nHund,dog,DE,EN\n"), "en") == {"Hund": ["dog"]}


def test_the_remedy_for_excels_csv_works(trained, pair_folder, write):
    path = write("g.csv", "en;de\r\ndog;Köter\r\nred ball;roter Ball\r\n".encode("cp1252"))
    command = "translate", pair_folder, "--to", "de", "--memory", path
    assert "--resource_encoding cp1252" in (said := fail(*command, stdin="dog")) and "--encoding" not in said
    assert succeed(*command, "--resource_encoding", "cp1252", stdin="dog") == "Köter\n"
    assert terms(trained, Encoded(str(path), "cp1252")) == TERMS
    assert "--" not in fail(*command[:4], "--glossary", write("h.csv", "French,Czech\nchien,pes\n"), stdin="dog")


def test_a_workbook_is_a_glossary_and_a_corpus(trained, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first."])
    for title, rows in {"A": [["dog", "Köter", 1.0], []], "B": [["red ball", " roter Ball"]]}.items():
        sheet = book.create_sheet(title)
        for row in [["Our terms"], [], ["English", "German", "Note"], *rows]:
            sheet.append([None, *row])
    book.save(path := tmp_path / "g.xlsx")
    assert terms(trained, path) == TERMS
    book["B"].append([None, 12, 12.5])
    book["B"].append([None, None, "zwölf"])
    book["B"].merge_cells("B5:B6")
    book.save(path)
    rows = [tuple(json.loads(line).values()) for line in succeed("data", path).splitlines()]
    assert rows[2:] == [("12", "12.5"), ("12", "zwölf")]


def test_units_with_placeholders_and_access_keys_are_found_and_learnt_from(trained, write):
    units = [("Hello <ph>{name}</ph>, the dog", "Hallo <ph>{name}</ph>, der Hund"), ("&amp;Save", "S&amp;peichern")]
    unit = '<tu><tuv xml:lang="en"><seg>{}</seg></tuv><tuv xml:lang="de"><seg>{}</seg></tuv></tu>'
    path = write("m.tmx", f"<tmx><body>{''.join(unit.format(*own) for own in units)}</body></tmx>")
    rows = [tuple(json.loads(line).values()) for line in succeed("data", path).splitlines()]
    assert rows == [("Hello {name}, the dog", "Hallo {name}, der Hund"), ("Save", "Speichern")]
    with writing(marked):
        found = LineTranslator.open(trained, "de", memory=path).translate(["Hello %s, the dog", "&Save", "Save"])
        assert [own.text for own in found] == ["Hallo %s, der Hund", "S&peichern", "Speichern"]
        assert document(trained, "&Save", "text") == "&Saveö"

"""Files as people save them give the same pairs as clean ones, and broken ones stop with a remedy."""

import bz2
import csv
import gzip
import io
import json
import lzma
import re
import tempfile
import zipfile
from pathlib import Path
from xml.sax.saxutils import escape

import pyarrow
import pytest
from builders import fail, hf_dual, write_aligned
from hypothesis import given, strategies
from pyarrow import parquet

from hf_dual import InputError
from hf_dual.data.corpus import open_corpus
from hf_dual.data.languages import match_languages
from hf_dual.data.request import ReaderSettings, Request
from hf_dual.data.text import MAX_RECORD, line_blocks

CLEAN = [
    ("The dog sleeps.", "Der Hund schläft."),
    ('"Look," she said; and left.', '"Schau!", sagte sie; und ging.'),
    ("null", "NA"),
    ("One\rline\x85only\u2028here", "Nur\u2028eine\rZeile"),
    ("1.50", "1,50"),
]


def read(data, languages=("en", "de"), **settings):
    return list(open_corpus(data, Request(languages, ReaderSettings(**settings))))


def as_csv(rows, **options):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n", **options).writerows(rows)
    return text.getvalue()


def as_tsv(rows):
    return "".join("\t".join(row) + "\n" for row in rows)


def as_tmx(units, start='<?xml version="1.0"?>\n<!DOCTYPE tmx SYSTEM "tmx14.dtd">\n'):
    """Each unit is a dict from a language to the XML inside its <seg>."""
    tuvs = ("".join(f'<tuv xml:lang="{lang}"><seg>{seg}</seg></tuv>' for lang, seg in u.items()) for u in units)
    return start + "<tmx><header/><body>\n" + "".join(f"<tu>{unit}</tu>\n" for unit in tuvs) + "</body></tmx>\n"


def files(kind, pairs):
    """The texts of a corpus in one of the formats, by file name. Its DATA is the one name, or `c`."""
    match kind:
        case "aligned":
            return {f"c.{lang}": "".join(pair[side] + "\n" for pair in pairs) for side, lang in enumerate(["en", "de"])}
        case "tsv":
            return {"c.tsv": as_tsv([("en", "de"), *pairs])}
        case "csv":
            return {"c.csv": as_csv([("en", "de"), *pairs], quoting=csv.QUOTE_ALL)}
        case "jsonl":
            return {"c.jsonl": "".join(json.dumps({"de": y, "en": x}, ensure_ascii=False) + "\n" for x, y in pairs)}
        case "tmx":
            units = [{"en": escape(x, {"\r": "&#13;"}), "de": escape(y, {"\r": "&#13;"})} for x, y in pairs]
            return {"c.tmx": as_tmx(units)}


SAVES = {
    "utf-8": ("", str.encode),
    "bom": ("", lambda text: text.encode("utf-8-sig")),
    "utf-16": ("", lambda text: text.encode("utf-16")),
    "utf-16-be": ("", lambda text: ("\ufeff" + text).encode("utf-16-be")),
    "crlf": ("", lambda text: text.replace("\n", "\r\n").encode()),
    "no last newline": ("", lambda text: text[:-1].encode()),
    "gzip": (".gz", lambda text: gzip.compress(text.encode())),
    "xz": (".xz", lambda text: lzma.compress(text.encode())),
    "utf-32": ("", lambda text: text.encode("utf-32")),
    "utf-32-be": ("", lambda text: ("\ufeff" + text).encode("utf-32-be")),
    "gzip under a plain name": ("", lambda text: gzip.compress(text.encode())),
    "xz under the name of gzip": (".gz", lambda text: lzma.compress(text.encode())),
    "plain under the name of bz2": (".bz2", str.encode),
    "bz2": (".bz2", lambda text: bz2.compress(text.encode("utf-16"))),
}
KINDS = ["aligned", "tsv", "csv", "jsonl", "tmx"]


def save(folder, kind, pairs, way="utf-8"):
    suffix, encode = SAVES[way]
    for name, text in files(kind, pairs).items():
        (path := folder / (name + suffix)).write_bytes(encode(text))
    return folder / "c" if kind == "aligned" else path


@pytest.mark.parametrize("way", SAVES)
@pytest.mark.parametrize("kind", KINDS)
def test_every_format_in_every_way_of_saving(kind, way, tmp_path):
    assert read(save(tmp_path, kind, CLEAN, way)) == CLEAN


SENTENCES = strategies.text(alphabet="ab \"',;|\\<&é猫\r\x85\u2028", max_size=6).map(str.strip)


@pytest.mark.parametrize("kind", KINDS)
@given(
    pairs=strategies.lists(strategies.tuples(SENTENCES, SENTENCES), max_size=12),
    way=strategies.sampled_from(list(SAVES)),
)
def test_no_text_and_no_empty_side_ever_shifts_a_pair(kind, pairs, way):
    pairs = [('A "first" pair.', "Ein erstes Paar."), *pairs, ("The last.", "Das letzte.")]
    with tempfile.TemporaryDirectory() as folder:
        assert [row for row in read(save(Path(folder), kind, pairs, way)) if any(row)] == [p for p in pairs if any(p)]


@given(strategies.lists(SENTENCES, min_size=1), strategies.sampled_from(["utf-8", "utf-16"]), strategies.integers(4, 9))
def test_lines_do_not_depend_on_where_reads_end(lines, encoding, size):
    class Trickle(io.BytesIO):
        def read1(self, _):
            return self.read(size)

    stream = Trickle("".join(f"{line}\r\n" for line in lines).encode(encoding))
    assert [line for block in line_blocks(stream, "input", None) for line in block] == lines


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("c.tsv", as_tsv(CLEAN)),
        ("deu.txt", as_tsv((x, y, f"CC-BY 2.0 Attribution: tatoeba.org #{n}") for n, (x, y) in enumerate(CLEAN))),
        ("c.tsv", "My corpus\n\n" + as_tsv(CLEAN[:2]) + "\t\n  \n" + as_tsv(CLEAN[2:]) + "\n\n"),
        ("c.tsv", as_tsv([("id", "German", "ENGLISH ", ""), *((str(n), y, x, "") for n, (x, y) in enumerate(CLEAN))])),
        ("c.tsv", as_csv([("en", "de"), *CLEAN], delimiter="\t")),
        ("c.CSV", as_csv(CLEAN)),
        ("c.csv", as_csv(CLEAN, delimiter=";")),
        ("c.csv", "sep=;\n" + as_csv([("de_DE", "en-US"), *((y, x) for x, y in CLEAN)], delimiter=";")),
        ("c.csv", as_csv([("Export", ""), ("", ""), ("Englisch", "Deutsch"), *CLEAN, ("", "")])),
        ("c.csv", as_csv([("Exported", "today"), (), ("text_en", "text_de"), *CLEAN])),
        ("c.csv", as_csv([("source", "target"), *CLEAN])),
        ("c.csv", as_csv([("sourceLang", "targetLang", "source", "target"), *(("de", "en", y, x) for x, y in CLEAN)])),
        ("c.csv", as_tsv([("en", "de"), *CLEAN])),
        ("c.jsonl", "".join(json.dumps({"id": 1, "translation": {"DE": y, "en": x}}) + "\n\n" for x, y in CLEAN)),
        ("c.json", "".join(json.dumps(pair) + "\n" for pair in CLEAN)),
    ],
    ids=lambda value: value[:24],
)
def test_tables_as_people_lay_them_out(write, name, text):
    assert read(write(name, text)) == CLEAN


@pytest.mark.parametrize("nested", [False, True])
def test_parquet(write, tmp_path, nested):
    rows = [{"de": y, "en": x} for x, y in CLEAN] + [{"de": None, "en": "Alone."}]
    parquet.write_table(
        pyarrow.Table.from_pylist([{"translation": r} for r in rows] if nested else rows), tmp_path / "c.parquet"
    )
    content = (tmp_path / "c.parquet").read_bytes()
    assert (
        read(tmp_path / "c.parquet") == read(write("c.parquet.gz", gzip.compress(content))) == [*CLEAN, ("Alone.", "")]
    )
    with pytest.raises(InputError, match=r"cut\.parquet is truncated"):
        read(write("cut.parquet", content[:-20]))


def test_columns_named_by_flag(write):
    table = write("c.tsv", as_tsv([("Nr", "Original", "Mine"), *(("7", x, y) for x, y in CLEAN)]))
    assert read(table, source_column="original", target_column="Mine") == CLEAN
    bare = write("bare.tsv", as_tsv(("7", y, x) for x, y in CLEAN))
    assert read(bare, source_column="3", target_column="2") == CLEAN
    assert read(write("c.psv", "a|b\n"), delimiter="|") == [("a", "b")]


def test_a_csv_cell_may_span_lines(write):
    assert read(write("c.csv", 'en,de\n"Two\nlines",Zwei\nOne,Eins\n')) == [("Two\nlines", "Zwei"), ("One", "Eins")]


@pytest.mark.parametrize(
    ("languages", "labels", "expected"),
    [
        (("en", "de"), ["id", "DE", "eN-uS"], [2, 1]),
        (("en", "de"), ["eng_Latn", "deu_Latn"], [0, 1]),
        (("en", "fr"), ["Français", "English (UK)", "English notes"], [1, 0]),
        (("en-US", "en-GB"), ["en_GB", "en", "en_US"], [2, 0]),
        (("en", "en-GB"), ["en-GB", "en-US"], [1, 0]),
        (("pt-BR", "zh"), ["pt-PT", "zh-Hans"], [None, 1]),
        (("en", "de"), ["en-US", "en", "de"], [1, 2]),
        (("src", "trg"), ["trg", "SRC"], [1, 0]),
    ],
)
def test_matching_languages(languages, labels, expected):
    assert match_languages(languages, labels, "here") == expected


def test_tmx_inline_codes_regions_and_missing_sides(write):
    marked = (
        'The <bpt i="1">&lt;b></bpt>big<ept i="1">&lt;/b></ept> <hi>dog</hi><ph>&lt;img <sub>x</sub>></ph> &amp; cat'
    )
    units = [{"de-DE": "Hund", "EN-us": marked, "en-GB": "Colour"}, {"en-US": "Alone"}]
    path = write("c.tmx", as_tmx(units))
    assert read(path, ("en-US", "de")) == [("The big dog & cat", "Hund"), ("Alone", "")]
    assert read(path, ("en-GB", "en-US"))[0] == ("Colour", "The big dog & cat")
    with pytest.raises(InputError, match="line 4: 'en' could be 'EN-us' or 'en-GB'"):
        read(path)
    declared = as_tmx([{"en": "Size", "de": "Größe"}], start='<?xml version="1.0" encoding="ISO-8859-1"?>')
    assert read(write("old.tmx", declared.encode("latin-1"))) == [("Size", "Größe")]


def test_tmx_fetches_no_entity_and_no_dtd(write):
    secret, dtd = write("secret.txt", "secret"), write("own.dtd", '<!ENTITY word "secret">')
    for doctype in (f'[<!ENTITY word SYSTEM "{secret.as_uri()}">]', f'SYSTEM "{dtd.as_uri()}"'):
        with pytest.raises(InputError, match=r"line 3: .*word.*entity from another file"):
            read(write("c.tmx", as_tmx([{"en": "&word;", "de": "Wort"}], start=f"<!DOCTYPE tmx {doctype}>\n")))
    inside = as_tmx([{"en": "&word;", "de": "Wort"}], start='<!DOCTYPE tmx [<!ENTITY word "Word">]>')
    assert read(write("c.tmx", inside)) == [("Word", "Wort")]


def zipped():
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as file:
        file.writestr("c.tsv", "a\tb\n")
    return archive.getvalue()


MANY = as_tsv((f"Sentence {n}.", f"Satz {n}.") for n in range(20_000)).encode()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("c.tsv", MANY + "Size\tGröße\n".encode("cp1252"), "line 20001: the bytes f6 are not utf-8.*--encoding"),
        ("c.tsv", "a\tb\nc\td\n".encode("utf-16-le"), "line 1: .*--encoding utf-16-le"),
        ("c.tsv", "A.\tB.\nC.\tD.\tE.\n", "line 2: the row has 3 columns but line 1 has 2.*Repair"),
        ("c.tsv", "A.\tB.\nC. D.\nE.\tF.\n", "line 2: the row has 1 columns"),
        ("c.csv", 'en,de\n"Two\nlines",Zwei\nYes, sir,Ja\n', "line 4: the row has 3 columns"),
        ("c.csv", 'en,de\na,b\n"Open,Offen\nc,d\n', "line 3: a quote is not closed.*--quoting none"),
        ("c.csv", "Yes, sir;Ja\nNo, sir;Nein\n", "',' or ';'.*--delimiter"),
        ("c.csv", "en,fr,es\na,b,c\n", "line 1: 'de' is not among its columns: en, fr, es"),
        ("c.csv", "French,Spanish\na,b\n", "'en' is not among its columns: French, Spanish"),
        ("c.csv", "en-US,en-GB,de\na,b,c\n", "'en' could be 'en-US' or 'en-GB'"),
        ("c.tsv", "1\tA dog.\tEin Hund.\n2\tA cat.\tEine Katze.\n", "no known header and 3 columns.*--source_column"),
        ("c.tsv", "A dog.\tUn chien.\tEin Hund.\nThe cat.\tLe chat.\tDie Katze.\n", "no known header and 3 columns"),
        ("c.tsv", "Dog\tHund\nEnglish\tDeutsch\nCat\tKatze\n", "line 2: this looks like the header"),
        ("c.txt", "A dog, too.\nA cat, too.\n", "one column.*prefix"),
        ("c.jsonl", '{"en": "a", "de": "b"}\n{"en": "a", \n', "line 2: this is not JSON"),
        (
            "c.jsonl",
            '{"en": "a", "de": "b"}\n{"en": "a", "fr": "b"}\n',
            "line 2: 'de' is not among its columns: en, fr",
        ),
        ("c.jsonl", '{"en": ["a"], "de": "b"}\n', "line 1: expected a sentence"),
        ("c.jsonl", '{"en": "\\ud83d", "de": "b"}\n', "line 1: .*surrogate"),
        ("c.tmx", as_tmx([{"en": "a", "fr": "b"}]), "'de' is not among its languages: en, fr"),
        ("c.tmx", as_tmx([{"en": "a", "de": "b"}])[:-20], "line 4: broken XML"),
        ("c.xml", "<xliff/>", "<xliff>, which is not supported"),
        ("c.tsv.gz", gzip.compress(MANY)[:-500], "truncated.*again"),
        ("c.tsv.xz", lzma.compress(MANY)[:-50], "truncated"),
        ("c.tsv.bz2", bz2.compress(MANY)[:-50], "truncated"),
        ("c.xlsx", zipped(), r"c\.xlsx is no workbook"),
        ("c.tsv", zipped(), "ZIP archive"),
        ("c.en", "A dog.\n", "one side of a corpus. Give the prefix"),
        ("c.tsv", "", "holds no pairs"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_fault_names_the_file_the_line_and_the_remedy(write, name, content, message):
    path = write(name, content)
    status, out, err = hf_dual("data", path)
    assert status == 1 and out == "" and str(path) in err
    assert re.search(message, err), err


def test_faults_of_aligned_files(write, tmp_path):
    write("c.en", "a\nb\nc\n")
    write("c.de", "a\nb\n")
    assert f"c.en has 3 lines but {tmp_path}/c.de has 2" in fail("data", tmp_path / "c")
    assert "'fr' is not among its languages: de, en" in fail("data", tmp_path / "c", "--target_lang", "fr")
    assert f"nor {tmp_path}/d.en and" in fail("data", tmp_path / "d")
    write("c.de", "a\nb\nc\n\n \n")
    assert len(read(tmp_path / "c")) == 3
    write("c.de.gz", gzip.compress(b"x\ny\nz\n"))
    assert "Move the one" in fail("data", tmp_path / "c")


def test_encoding_flag(write):
    assert read(write("c.tsv", "Size\tGröße\n".encode("cp1252")), encoding="cp1252") == [("Size", "Größe")]
    assert read(write("c.tsv", "Size\tGröße\n".encode("utf-16")), encoding="cp1252") == [("Size", "Größe")]
    for name, saved in [("utf-16", "utf-16-le"), ("utf-32", "utf-32-le"), ("utf-16-be",) * 2, ("shift_jis",) * 2]:
        assert read(write("c.tsv", "Cat\t猫\n".encode(saved)), encoding=name) == [("Cat", "猫")]
    for declared, saved in [("UTF-16", "utf-8"), ("UTF-16LE", "utf-8"), ("UTF-16", "utf-16"), ("windows-1252",) * 2]:
        unit = as_tmx([{"en": "Size", "de": "Größe"}], start=f'<?xml version="1.0" encoding="{declared}"?>')
        assert read(write("c.tmx", unit.encode(saved))) == [("Size", "Größe")]
    assert "--encoding klingon is unknown" in fail("data", "c.tsv", "--encoding", "klingon")


def test_an_endless_line_is_refused_without_being_read_whole():
    class Endless:
        given = 0

        def read1(self, size):
            self.given += size
            assert self.given < 2 * MAX_RECORD
            return b"a" * size

    with pytest.raises(InputError, match="input, line 1: the line has more than 1,000,000"):
        list(line_blocks(Endless(), "input", None))


@pytest.mark.parametrize(
    ("name", "start", "filler", "message"),
    [
        ("c.jsonl", '{"en": "a", "de": "b"}\n{"en": "', "a", "line 2: the line"),
        ("c.csv", 'en,de\na,b\n"', "aaaaaaaaa\n", "line 3: the row"),
        ("c.tmx", '<tmx><body>\n<tu><tuv xml:lang="en"><seg>', "aaaaaaaaa\n", "line 2: the translation unit"),
        ("c.tmx", '<tmx><body>\n<tu><tuv xml:lang="', "a", "line 2: the translation unit"),
    ],
    ids=["line", "quoted row", "segment", "attribute"],
)
def test_an_oversized_record_is_refused_before_its_end(write, name, start, filler, message):
    """The bytes after it do not decode, so a reader that got that far would give another error."""
    path = write(name, (start + filler * (2 * MAX_RECORD // len(filler))).encode() + b"\xff")
    with pytest.raises(InputError, match=f"{message} has more than 1,000,000"):
        read(path)


def test_monolingual_text_from_any_format(write, tmp_path):
    english = [(x,) for x, _ in CLEAN]
    assert read(save(tmp_path, "aligned", CLEAN, "gzip"), ("en",)) == read(tmp_path / "c.en.gz", ("en",)) == english
    assert read(save(tmp_path, "csv", CLEAN), ("en",)) == read(save(tmp_path, "tmx", CLEAN), ("en",)) == english
    assert read(write("m.jsonl", '{"id": 3, "text": "A dog."}\n'), ("en",)) == [("A dog.",)]
    assert read(write("m.txt", "A dog,\tand a cat.\n"), ("en",)) == [("A dog,\tand a cat.",)]


def test_the_data_command_prints_pairs_before_the_filters_and_counts_the_rest(tmp_path):
    pairs = [CLEAN[0], ("", "Leer."), ("w " * 60 + "w", "Lang."), CLEAN[3], CLEAN[0]]
    status, out, err = hf_dual(
        "data", write_aligned(tmp_path / "c", pairs), "--source_lang", "de", "--target_lang", "en"
    )
    assert status == 0 and [json.loads(line) for line in out.splitlines()] == [
        {"de": y, "en": x} for x, y in pairs if x
    ]
    assert "4 pairs; dropped 1 with an empty side" in err and "1 with more than 50 words" in err

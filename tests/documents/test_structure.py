"""Whatever the model writes, a document keeps its structure."""

import json
from collections import Counter

import pytest
from builders import ENGLISH, ROOT, fail, hf_dual, succeed
from documents.samples import SAMPLES, elements
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from stand_ins import HOSTILE, document, marked, unchanged, writing

from hf_dual import InputError, translate_document
from hf_dual.data import whole

SHARED = ROOT.parent / "shared/data/formats"
needs_samples = pytest.mark.skipif(not SHARED.exists(), reason="needs the public samples in ../shared/data")
LONG = [text for text in ENGLISH if text.count(" ") > 3]
SENTENCES = st.lists(st.sampled_from(LONG), min_size=3, max_size=3, unique=True)


@pytest.mark.parametrize("format", SAMPLES)
@settings(max_examples=6)
@given(SENTENCES)
def test_a_real_pair_keeps_the_structure(pair, format, sentences):
    make, structure = SAMPLES[format]
    result = document(pair, given := make(*sentences), format)
    assert structure(result) == structure(given) and result != given


@pytest.mark.parametrize("format", SAMPLES)
@settings(max_examples=25)
@given(st.lists(st.sampled_from(HOSTILE), min_size=3, max_size=3))
def test_hostile_text_stays_text(pair, format, attacks):
    make, structure = SAMPLES[format]

    def hostile(text):
        first, _, rest = marked(text).partition(" ")
        return f"{attacks[0]} {first} {attacks[1]} {rest} {attacks[2]}"

    with writing(hostile):
        result = document(pair, given := make(*LONG[:3]), format)
    assert structure(result) == structure(given) and result != given


@pytest.mark.parametrize("format", ["markdown", "html", "json", "srt", "vtt", "docx"])
@pytest.mark.parametrize("saved_as", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_unchanged_document_keeps_its_bytes(pair, format, saved_as):
    given = SAMPLES[format][0](*LONG[:3])
    if isinstance(given, str):
        given = given.replace(' lang="en"', "").replace("\n", "\r\n").encode(saved_as)
    with writing(unchanged) as read:
        assert document(pair, given, format) == given and len(read) >= 3


@needs_samples
@pytest.mark.parametrize(
    "name", ["appetite.po", "blk-containing-table.docx", "par-hyperlinks.docx", "run-char-style.docx"]
)
def test_the_public_samples_come_back_unchanged(pair, name):
    with writing(unchanged):
        assert document(pair, given := (SHARED / name).read_bytes(), name.rpartition(".")[2]) == given


@needs_samples
def test_every_commonmark_example_keeps_its_bytes_or_if_translated_its_structure(pair, caplog):
    examples, outcomes = json.loads((SHARED / "commonmark.json").read_text(encoding="utf-8")), Counter()
    for example in examples:
        given = example["markdown"]
        with writing(unchanged):
            assert document(pair, given, "markdown") == given
        with writing(marked):
            result = document(pair, given, "markdown")
        assert elements(MarkdownIt().render(result)) == elements(MarkdownIt().render(given)), given
        outcomes["changed"] += result != given
    assert outcomes["changed"] > 450 and caplog.text.count("did not fit") < 5, outcomes


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", '{\n"a": "Dog",\n}', "line 3: this is not JSON"),
        ("a.json", "[" * 100_000, "line 1: it is nested more than 100"),
        ("a.json", '\n"\\ud800"', "line 2: a text holds half"),
        ("a.po", 'msgid "Dog"\nmsgstr "Hund\n', "line 2: this is no line of a PO file"),
        ("a.po", 'msgid "Dog"\nmsgid "Cat"\nmsgstr ""', "line 2: it has msgid where msgid_plural or msgstr"),
        ("a.po", '\nmsgid "Dog"\n', "line 2: the file ends"),
        (
            "a.po",
            'msgid ""\nmsgstr "Language: es"\nmsgid "A"\nmsgstr "B"\nmsgid "C"\nmsgstr ""',
            "translations into es",
        ),
        ("a.xlf", "<xliff>\n<file></xliff>", "line 2: broken XML"),
        ("a.xlf", '<!DOCTYPE a [<!ENTITY e SYSTEM "other.txt">]><xliff>&e;</xliff>', "line 1: it uses an entity"),
        ("a.xlf", "<xliff>" + "<g>" * 100_000, "nested more than 200"),
        ("a.xlf", "<html/>", "not XLIFF"),
        (
            "a.xlf",
            '<xliff srcLang="de"><unit><segment><source>a</source></segment></unit></xliff>',
            "sources are in de",
        ),
        ("a.html", "<p>Dog\n<!-- cat", "line 2: a tag, comment or script begins here"),
        ("a.html", "<p>Dog\n<script>if (a", "line 2: a tag, comment or script begins here"),
        ("a.html", "<div>" * 100_000, "nested more than 512"),
        ("a.html", b"<p>\n\xe9", "line 2: the bytes e9"),
        ("a.md", "Dog\n\n" + ">" * 10_000 + " cat", "line 3: it is nested"),
        ("a.md", "---\ntitle: a\ntags: [b\n---\n", "line 4: its front matter is no YAML"),
        ("a.srt", "1\n00:00:01,000 -> 00:00:02,000\nDog", "line 2: a cue's times"),
        ("a.srt", "1\n0:0:1,0 --> 0:0:2,0\nDog\n2\n0:0:3,0 --> 0:0:4,0\nCat", "line 5: this cue has no blank line"),
        ("a.vtt", "00:01.000 --> 00:02.000\nDog", "line 1: a WebVTT file begins"),
        ("a.docx", "PK and no more", "no DOCX file, or is damaged"),
        ("a.docx", b"\xd0\xcf\x11\xe0", "has a password"),
        ("a.pdf", "%PDF", "is a PDF (.pdf), which is not supported"),
        ("a.XLSX", "PK", "is a spreadsheet"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_file_gets_one_message_and_no_output(name, content, message, pair_folder, write, tmp_path):
    said = fail("translate", pair_folder, "--to", "de", "--input", write(name, content), "--output", tmp_path / "out")
    assert message in said and name in said and said.count("\n") == 1 and not (tmp_path / "out").exists()


def test_the_limits_of_size(pair, monkeypatch, write, tmp_path):
    given = SAMPLES["docx"][0](*LONG[:3])
    monkeypatch.setattr("hf_dual.documents.docx.MAX_UNPACKED", 2 * len(given))
    with pytest.raises(InputError, match="unpacks to more than"):
        document(pair, given, "docx")
    monkeypatch.setattr(whole, "MAX_FILE", 10)
    with pytest.raises(InputError, match="has more than 0 MB"):
        translate_document(pair, write("a.md", "The dog sleeps."), tmp_path / "b.md", "de")


def test_the_command_and_the_function_write_the_same(pair_folder, write, tmp_path):
    path, command = write("a.md", SAMPLES["markdown"][0](*LONG[:3])), ["translate", pair_folder, "--to", "de"]
    succeed(*command, "--input", path, "--output", tmp_path / "b.md")
    translate_document(pair_folder, path, tmp_path / "c.md", "de")
    piped = succeed(*command, "--format", "md", stdin=path.read_bytes())
    assert (tmp_path / "b.md").read_text() == (tmp_path / "c.md").read_text() == piped != path.read_text()
    assert "is markdown too, and not .docx" in fail(*command, "--input", path, "--output", tmp_path / "b.docx")
    with pytest.raises(InputError, match="is an input"):
        translate_document(pair_folder, path, path, "de")
    memory = [write(name, "en\tde\nThe dog runs.\tDer Hund rennt.\n") for name in ("first.tsv", "second.tsv")]
    with pytest.raises(InputError, match="is an input"):
        translate_document(pair_folder, write("a.txt", "A cat runs.\n"), memory[1], "de", memory=memory)
    assert memory[1].read_text() == memory[0].read_text()


def test_doubts_are_named_by_their_line(pair_folder, write, tmp_path):
    path = write("a.md", "# The dog\n\n```\ncode\n```\n\nA cat\nruns.\n")
    with writing(lambda text: "Katze 1984" if "cat" in text else "Hund"):
        assert (
            "Check line 7: the translation does not have the numbers"
            in hf_dual("translate", pair_folder, "--to", "de", "--input", path)[2]
        )
        assert [one["place"] for one in translate_document(pair_folder, path, tmp_path / "b.md", "de")] == [7]

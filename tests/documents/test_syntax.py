"""The syntax of messages and of site generators. The model's stand-in ends each word that it reads on ö."""

import json
import re
import shutil
import subprocess
from io import BytesIO
from xml.sax.saxutils import escape, unescape

import docx
import polib
import pytest
import webvtt
from stand_ins import document, marked, writing

from hf_dual import DualModel


@pytest.fixture(autouse=True)
def read():
    with writing(marked) as sentences:
        yield sentences


def into(pair, language):
    sides = ((one.model, one.tokenizer) for one in pair.directions)
    return DualModel.from_models(*sides, source_lang="en", target_lang=language)


def in_xliff(pair, source, version=1):
    one = (
        '<xliff version="1.2"><file source-language="en"><body><trans-unit id="1">{}</trans-unit></body></file></xliff>'
    )
    two = '<xliff version="2.0" srcLang="en"><file><unit id="1"><segment>{}</segment></unit></file></xliff>'
    result = document(pair, (one, two)[version - 1].format(f"<source>{source}</source>"), "xliff")
    return re.search(r"<target[^>]*>(.*)</target>", result)[1]


FORMATS = {
    "text": lambda pair, text: document(pair, text, "text"),
    "json": lambda pair, text: json.loads(document(pair, json.dumps({"a": text}), "json"))["a"],
    "po": lambda pair, text: polib.pofile(document(pair, f'msgid {json.dumps(text)}\nmsgstr ""\n', "po"))[0].msgstr,
    "xliff": lambda pair, text: unescape(in_xliff(pair, escape(text))),
}
MESSAGES = [
    "Weö haveö {n, plural, offset:1 =0 {noö dogö} other {# dogsö ofö {name}}} hereö.",
    "{g, select, female {{n, plural, one {Herö dogö} other {Herö # dogsö}}} other {Aö catö}}",
    "Helloö :name, theö dogö sleepsö.",
    'Takeö $t(toys.ball) andö $t(toys:red-ball, {"count": 2}) toö @:places.garden orö @.lower:places.park.',
    "Helloö %name%, weö haveö %1$(count)lld andö %#@dogs@ andö %<n>d.",
    "MMMM D, YYYY",
    "dd/MM/yyyy h:mm a",
    "Writeö itö asö YYYY-MM-DD orö %d %B %Y.",
    "Aö dogö|Twoö dogsö",
    "{0} Noö dogö|{1} Oneö dogö|[2,*] :count dogsö",
    "Seeö [theö gardenö](garden.md) andö :ref:`theö parkö <park-map>` andö :py:func:`open`.",
    "Readö `theö bookö <https://example.org/a>`_ nowö.",
]


@pytest.mark.parametrize("format", FORMATS)
def test_one_layer_serves_every_format(pair, format, read):
    assert [FORMATS[format](pair, message.replace("ö", "")) for message in MESSAGES] == MESSAGES
    assert {"A dog", "Two dogs", "No dog", "One dog", "Her dog"} <= set(read)


@pytest.mark.parametrize("format", ["json", "po", "xliff"])
def test_an_access_key_goes_before_the_translation(pair, format):
    labels = {"E&xit": "&Exitö", "Blue wa_ter": "_Blueö waterö", "Open file_name": "Openö file_name", "R&D": "Rö&Dö"}
    assert {label: FORMATS[format](pair, label) for label in labels} == labels


def test_a_message_that_is_nested_too_deeply_is_kept_and_named(pair, caplog):
    text = "{n, plural, other {" * 500 + "dogs" + "}}" * 500
    assert document(pair, text, "text") == text and "did not fit" in caplog.text


def test_xliff_has_codes_inside_plurals_and_ranges_that_stay(pair):
    plural = '{VAR_PLURAL, plural, =1 {Oneö dogö} other {<x id="I"/> dogsö}}'
    kept = 'Theö <sm id="m" translate="no"/>Red Dog<em startRef="m"/> sleepsö.'
    assert [in_xliff(pair, text.replace("ö", ""), version) for version, text in ((1, plural), (2, kept))] == [
        plural,
        kept,
    ]


@pytest.mark.parametrize("language", ["ru", "hsb", "de"])
def test_a_form_that_serves_21_has_the_count(pair, language):
    template = '#, c-format\nmsgid "One dog"\nmsgid_plural "%d dogs"\nmsgstr[0] ""\nmsgstr[1] ""\n'
    result = document(into(pair, language), template, "po", to=language)
    assert polib.pofile(result)[0].msgstr_plural[0] == ("Oneö dogö" if language == "de" else "%d dogö")
    if shutil.which("msgfmt"):
        subprocess.run(["msgfmt", "-c", "-f", "-o", "-", "-"], input=result.encode(), check=True, capture_output=True)


PAGES = [
    'Readö [theö bookö]({{< ref "red.md" >}}) andö [thisö]({% link a b.md %}) byö {{ site.author | upcase }}.\n',
    'Aö dogö.\n\n{% highlight ruby %}\ndef dog\n\n  puts "the *dog*"\nend\n{% endhighlight %}\n\nAö catö.\n',
    "{{< highlight go >}}\nthe dog := 1\n{{< /highlight >}}\n\n{{% note %}}\nAö catö sleepsö.\n{{% /note %}}\n",
    "---\ntitle: Dogs\n---\nimport Tabs from '@theme/Tabs';\nimport {\n  Dog,\n} from './dog';\n\n"
    "export const a = 'the dog';\n\nAö dogö.\n",
    '<Card title="a" on={() => go("the dog")}>\n\nAö dogö hasö {props.legs} legsö.\n\n</Card>\n',
    '!!! note "Theö dogö"\n    Aö dogö sleepsö.\n\n    Aö catö runsö.\n\n        code\n\n??? tip\n\n    Aö birdö.\n',
    '=== "Theö dogö"\n\n    Aö dogö sleepsö.\n',
    "Dogö\n:   Anö animalö.\n\n    Itö barksö.\n\nCatö\n: Anotherö animalö.\n",
    "## Theö dogö {#my-dog}\n\n{% if cat %}Aö catö.{% else %}Aö dogö.{% endif %}\n",
    "# Theö dogö\n\n[Theö dogö](#theö-dogö), [itö][a] andö [thatö](#other).\n\n[a]: #theö-dogö\n",
    'Twoö childrenö<sup><a href="#n1">1</a></sup> areö playingö.\n',
]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_markdown_of_site_generators(pair, newline):
    pages = [page.replace("\n", newline) for page in PAGES]
    expected = [page.replace("title: Dogs", 'title: "Dogsö"') for page in pages]
    assert [document(pair, page.replace("ö", ""), "markdown") for page in pages] == expected


@pytest.mark.parametrize("format", ["text", "html"])
@pytest.mark.parametrize("mark", ['<sup><a href="#n1">1</a></sup>', '<a href="#n1"><sup>1</sup></a>'])
def test_a_footnotes_link_is_no_part_of_its_word(pair, format, mark, read):
    assert mark in document(pair, f"Two children{mark} are playing.", format) and read == ["Two children are playing."]


def test_ruby_is_translated_without_its_readings(pair):
    page = "<p>The <ruby>dog<rp>(</rp><rt>inu</rt><rp>)</rp></ruby> and <ruby>cat<rt>neko</ruby> sleep.</p>"
    assert document(pair, page, "html") == "<p>Theö dogö andö catö sleepö.</p>"


def test_youtubes_cues_and_an_arrow(pair):
    cues = (
        "WEBVTT\n\n00:00.000 --> 00:02.000 align:start\n \nThe dog.\n\n00:05.000 --> 00:06.000\nGo --&gt; home.\n \n\n"
    )
    result = document(pair, cues, "vtt")
    assert result.replace("ö", "") == cues and "dogö" in result
    assert webvtt.from_string(result).captions[-1].raw_text.strip() == "Goö --&gt; homeö."


def test_docx_into_arabic_runs_from_right_to_left(pair):
    made = docx.Document()
    made.add_paragraph("The ", style="List Bullet").add_run("dog").bold = True
    made.paragraphs[0].alignment = 1
    made.add_paragraph("A cat.")
    made.save(file := BytesIO())
    first, second = docx.Document(BytesIO(document(into(pair, "ar"), file.getvalue(), "docx", to="ar"))).paragraphs

    def names(properties):
        return [child.tag.partition("}")[2] for child in properties]

    assert (names(first._p.pPr), names(second._p.pPr)) == (["pStyle", "bidi", "jc"], ["bidi"])
    assert names(first.runs[-1]._r.rPr) == ["b", "bCs", "rtl"] and all(run.font.rtl for run in second.runs)


def test_chinese_gets_no_space_after_its_full_stop(pair):
    with writing(lambda text: "他走了。"):
        assert document(into(pair, "zh"), "He left. She won.", "text", to="zh") == "他走了。他走了。"

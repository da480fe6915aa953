"""What each format translates and what it keeps. The model adds ö to each word that it reads."""

import gettext
import io
import json
import shutil
import subprocess

import docx
import polib
import pytest
from builders import fail, succeed
from documents.samples import W, as_docx, run
from docx.oxml import parse_xml
from lxml import etree
from stand_ins import document, marked, writing


@pytest.fixture(autouse=True)
def read():
    with writing(marked) as sentences:
        yield sentences


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("1. > The *old\n   > dog* runs.\r\n", "1. > Theö *oldö dogö* runsö.\r\n"),
        ("- A dog\\\n  runs", "- Aö dogö\\\n  runsö"),
        (
            'See [a dog](u_v "A cat") or [cats].\n\n[cats]: x',
            'Seeö [aö dogö](u_v "Aö catö") orö [catsö][cats].\n\n[cats]: x',
        ),
        ("![A *dog*](a.png)", "![Aö *dogö*](a.png)"),
        ("## Dog `a  b` $x_1$ {#id} ##", "## Dogö `a  b` $x_1$ {#id} ##"),
        ("a | a\n-|-\nb \\| c | `d\\|e` f", "aö | aö\n-|-\nbö \\| cö | `d\\|e` fö"),
        ("---\ntitle: A dog # c\nlayout: post\n---\nA cat", '---\ntitle: "Aö dogö" # c\nlayout: post\n---\nAö catö'),
        ('+++\ntitle = "A dog"\nslug = "dog"\n+++\n', '+++\ntitle = "Aö dogö"\nslug = "dog"\n+++\n'),
        ("A dog[^n] runs.\n\n[^n]: A cat.", "Aö dogö[^n] runsö.\n\n[^n]: Aö catö."),
        ("> [!NOTE]\n> A dog\n\n- [x] A cat :smile:", "> [!NOTE]\n> Aö dogö\n\n- [x] Aö catö :smile:"),
        (":::tip\nA dog\n:::", ":::tip\nAö dogö\n:::"),
        ("See http://a.org/_b_c and 2 \\* 3", "Seeö http://a.org/_b_c andö 2 \\* 3"),
        ('<p align="center">\n<img alt="A dog">A cat\n</p>', '<p align="center">\n<img alt="Aö dogö">Aö catö\n</p>'),
        ("Press <kbd>Enter</kbd> now\n\n    code\n", "Pressö <kbd>Enter</kbd> nowö\n\n    code\n"),
    ],
)
def test_markdown(pair, given, expected):
    assert document(pair, given, "markdown") == expected


def test_emphasis_stays_emphasis_beside_any_letter(pair):
    with writing(lambda text: "猫「犬」鳥"):
        assert document(pair, "cat **a b c** bird", "markdown") == "&#29483;**「犬」**&#40165;"


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("<html lang=en-GB><P>A\n  dog &amp; cat\n<P>Birds", '<html lang="de"><P>Aö dogö &amp; catö\n<P>Birdsö'),
        (
            "<p>A <b>dog</b> is <img alt='a \"cat\"'> here</p>",
            '<p>Aö <b>dogö</b> isö <img alt="aö &quot;catö&quot;"> hereö</p>',
        ),
        (
            "<meta name=description content=Dogs><meta name=robots content=all>",
            '<meta name=description content="Dogsö"><meta name=robots content=all>',
        ),
        (
            "<p>Use <code>a <b>b</b></code> or <i translate=no>Rex</i></p>",
            "<p>Useö <code>a <b>b</b></code> orö <i translate=no>Rex</i></p>",
        ),
        (
            '<p class="a notranslate">Dog<p>Cat <i lang=fr>chat</i>',
            '<p class="a notranslate">Dog<p>Catö <i lang=fr>chat</i>',
        ),
        (
            "<div translate=no>Dog<p translate=yes>Cat</p>Dog</div>Cat",
            "<div translate=no>Dog<p translate=yes>Catö</p>Dog</div>Catö",
        ),
        (
            "Dog<script>a<b</script><pre>dog</pre><!-- dog -->Cat",
            "Dogö<script>a<b</script><pre>dog</pre><!-- dog -->Catö",
        ),
        ("<p>Write &lt;b&gt; or &amp;lt; now", "<p>Writeö &lt;b&gt; orö &amp;lt; nowö"),
        ("<input type=submit value=Send><input value=dog>", '<input type=submit value="Sendö"><input value=dog>'),
        ("<p>The dogs<sup><a href=#n>1</a></sup> run", "<p>Theö dogsö<sup><a href=#n>1</a></sup> runö"),
    ],
)
def test_html(pair, given, expected):
    assert document(pair, given, "html") == expected


def test_a_menus_links_are_no_sentence_and_a_page_keeps_its_encoding(pair, read):
    page = "<meta charset=iso-8859-1><a href=a>Café</a> <a href=b>News</a>".encode("latin-1")
    with writing(lambda text: f"{text}ě") as read:
        assert document(pair, page, "html") == page.replace(b"</a>", b"&#283;</a>")
    assert read == ["Café", "News"]


CATALOGUE = """# A comment
msgid ""
msgstr ""
"Language: \\n"
"Content-Type: text/plain; charset=CHARSET\\n"
"Plural-Forms: nplurals=3; plural=n==0 ? 0 : n==1 ? 1 : 2;\\n"

msgid "Cat"
msgstr    "Katze"

#: a.c:1
#, c-format
msgid "%d dog"
msgid_plural ""
"%d dogs\\n"
msgstr[0] ""
msgstr[1] ""
msgstr[2] "%d Hunde\\n"

msgctxt "menu"
msgid "E&xit \\"now\\""
msgstr ""

#~ msgid "Old"
#~ msgstr ""
"""


def test_po(pair):
    result = document(pair, CATALOGUE, "po")
    cat, dogs, leave, old = catalogue = polib.pofile(result)
    assert 'msgid "Cat"\nmsgstr    "Katze"' in result and not cat.flags and old.obsolete and not old.msgstr
    assert dogs.msgstr_plural == {0: "%d dogsö\n", 1: "%d dogö", 2: "%d Hunde\n"} and dogs.flags == [
        "fuzzy",
        "c-format",
    ]
    assert leave.msgstr == '&Exitö "nowö"' and leave.fuzzy and catalogue.metadata["Language"] == "de"
    assert document(pair, result, "po") == result


@pytest.mark.parametrize(
    ("given", "expected"), [("R&D costs", "Rö&Dö costsö"), ("Save _As", "_Saveö Asö"), ("Set MY_VAR", "Setö MY_VAR")]
)
def test_only_a_menus_key_is_moved(pair, given, expected):
    assert polib.pofile(document(pair, f'msgid "{given}"\nmsgstr ""', "po"))[0].msgstr == expected


def test_a_template_gets_a_header_that_gettext_takes(pair):
    result = polib.pofile(document(pair, 'msgid "dog"\nmsgid_plural "dogs"\nmsgstr[0] ""\nmsgstr[1] ""\n', "po"))
    result[0].flags.remove("fuzzy")
    compiled = gettext.GNUTranslations(io.BytesIO(result.to_binary()))
    assert [compiled.ngettext("dog", "dogs", n) for n in (1, 2)] == ["dogö", "dogsö"]


XLIFF_1 = """<xliff version="1.2" xmlns="urn:oasis:names:tc:xliff:document:1.2"><file source-language="en-US"><body>
  <trans-unit id="a"><source>A cat</source><target state="final">Eine <g id="1">Katze</g></target></trans-unit>
  <group translate="no"><trans-unit id="b"><source>Rex</source></trans-unit></group>
  <trans-unit id="c">
    <source>A <bpt id="1">&lt;b></bpt>dog<ept id="1">&lt;/b></ept> &amp; <ph id="2">cat</ph></source>
    <note>A note</note>
  </trans-unit>
  <trans-unit id="d"><source><![CDATA[<b>Dogs</b>]]></source><target state="new">&lt;b>Dogs&lt;/b></target></trans-unit>
</body></file></xliff>"""
XLIFF_2 = """<x:xliff xmlns:x="urn:oasis:names:tc:xliff:document:2.0" version="2.0" srcLang="en"><x:file id="f">
<x:unit id="u"><x:segment id="s"><x:source>A <x:pc id="1">dog</x:pc> <x:mrk id="m" translate="no">Rex</x:mrk></x:source>
<x:target/></x:segment><x:ignorable><x:source> </x:source></x:ignorable></x:unit></x:file></x:xliff>"""


def test_xliff(pair):
    draft = '<target state="needs-review-translation" state-qualifier="mt-suggestion">'
    filled = f'\n    {draft}Aö <bpt id="1">&lt;b></bpt>dogö<ept id="1">&lt;/b></ept> &amp; <ph id="2">cat</ph></target>'
    expected = XLIFF_1.replace("</ph></source>", f"</ph></source>{filled}").replace('US"', 'US" target-language="de"')
    expected = expected.replace('<target state="new">&lt;b>Dogs&lt;/b>', f"{draft}&lt;b&gt;Dogsö&lt;/b&gt;")
    assert document(pair, XLIFF_1, "xliff") == expected

    root = etree.fromstring(document(pair, XLIFF_2, "xliff"))
    segment = root.find(".//{*}segment")
    assert "".join(segment[1].itertext()) == "Aö dogö Rex" and segment[1][0].text == "dogö"
    assert (root.get("trgLang"), segment.get("subState")) == ("de", "hf-dual:needs-review")


def test_catalogues_are_data_with_their_ids_and_only_a_review_reads_drafts(pair, pair_folder, write):
    def rows(*command):
        return [json.loads(line) for line in succeed(*command).splitlines()]

    po, xliff = write("a.po", document(pair, CATALOGUE, "po")), write("a.xlf", document(pair, XLIFF_1, "xliff"))
    assert [(row["en"], row["de"]) for row in rows("data", po)] == [("Cat", "Katze")]
    assert [row["de"] for row in rows("data", xliff, "--source_lang", "de", "--target_lang", "en")] == ["Eine Katze"]
    assert [row["id"] for row in rows("check", pair_folder, "--to", "de", "--data", xliff)] == ["a", "c", "d"]
    assert [row["id"] for row in rows("check", pair_folder, "--to", "de", "--data", po)][:2] == ["Cat", "%d dog"]
    assert "'fr' is not among its languages" in fail("data", xliff, "--source_lang", "en", "--target_lang", "fr")


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ('{"dog" :["A dog", 1.0, null],\n"dog":"{{n}} cats"}', '{"dog" :["Aö dogö", 1.0, null],\n"dog":"{{n}} catsö"}'),
        (
            '"See {n, plural, =0 {no dog} other {# dogs of {x}}} now"',
            '"Seeö {n, plural, =0 {noö dogö} other {# dogsö ofö {x}}} nowö"',
        ),
        (
            '{"@@locale": "en", "a": "Dog", "@a": {"description": "Dog"}}',
            '{"@@locale": "de", "a": "Dogö", "@a": {"description": "Dog"}}',
        ),
        ('{"a": {"message": "A $DOG$", "description": "Dog"}}', '{"a": {"message": "Aö $DOG$", "description": "Dog"}}'),
        (
            '["caf\\u00e9", "#ffcc00", "a/b.png", "Ctrl+S", "dog | dogs"]',
            '["caf\\u00e9\\u00f6", "#ffcc00", "a/b.png", "Ctrl+S", "dog\\u00f6 | dogs\\u00f6"]',
        ),
    ],
)
def test_json(pair, given, expected):
    assert document(pair, given, "json") == expected


def test_a_sentence_over_cues_is_read_whole_and_spread(pair, read):
    texts = ["<i>When the old dog sleeps,</i>", "<i>the cat\nruns. A bird</i>", "sings.", "{\\an8}- Yes\n- No", "♪"]
    cues = "".join(f"{n}\n00:00:0{n},000 --> 00:00:0{n},900 X1:2\n{{}}\n\n" for n in range(5))
    result = document(pair, cues.format(*texts), "srt")
    assert read == ["When the old dog sleeps, the cat runs.", "A bird sings.", "Yes", "No"]
    texts = [
        "<i>Whenö theö oldö dogö sleepsö,</i>",
        "<i>theö catö runsö. Aö birdö</i>",
        "singsö.",
        "{\\an8}- Yesö\n- Noö",
    ]
    assert result == cues.format(*texts, "♪")


def test_no_cue_is_left_empty_and_a_long_one_is_wrapped(pair):
    cues = "WEBVTT\n\nid\n00:01.000 --> 00:02.000 line:0\n<v Ann>{}\n\n"
    cues += "00:02.000 --> 00:03.000\n{}\n\n00:09.000 --> 00:10.000\n{}"
    long = "Der alte Hund schläft im Garten,{}und die Katze läuft & springt."
    with writing({"Thank you": "Danke", "Dogs": long.format(" ")}.get):
        expected = cues.format("Danke", "Danke", long.format("\n").replace("&", "&amp;"))
        assert document(pair, cues.format("Thank", "you", "Dogs"), "vtt") == expected


def paragraph_of(pair, *pieces):
    made = docx.Document()
    made.add_paragraph()._p.extend(map(parse_xml, pieces))
    made.save(file := io.BytesIO())
    return docx.Document(io.BytesIO(document(pair, file.getvalue(), "docx"))).paragraphs[0]


def test_runs_count_only_by_their_formatting(pair, read):
    marks = f'<w:proofErr {W} w:type="spellStart"/>', f'<w:bookmarkStart {W} w:id="1" w:name="a"/>'
    pieces = run("The o"), marks[0], run("l", '<w:lang w:val="en-GB"/>'), marks[1], run("d "), run("do", "<w:b/>")
    raised = run("2", '<w:vertAlign w:val="superscript"/>')
    paragraph = paragraph_of(pair, *pieces, run("g", "<w:i/>"), raised, run(" runs."))
    assert read == ["The old dog runs."] and paragraph.text == "Theö oldö dogö2 runsö."
    assert [one.text for one in paragraph.runs if one.bold] == ["dogö"] and paragraph._p.xpath("w:bookmarkStart")
    assert [one.text for one in paragraph.runs if one.font.superscript] == ["2"]


@pytest.mark.parametrize(("instruction", "shown"), [("PAGE", "one"), ('HYPERLINK "http://a.org"', "oneö")])
def test_a_field_keeps_its_instruction(pair, instruction, shown):
    begin, separate, end = (
        f'<w:r {W}><w:fldChar w:fldCharType="{kind}"/></w:r>' for kind in ("begin", "separate", "end")
    )
    code = f"<w:r {W}><w:instrText>{instruction}</w:instrText></w:r>"
    paragraph = paragraph_of(pair, run("See "), begin, code, separate, run("one"), end, run(" now"))
    assert paragraph.text == f"Seeö {shown} nowö" and paragraph._p.xpath(".//w:instrText/text()") == [instruction]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("soffice"), reason="needs LibreOffice")
def test_libreoffice_opens_the_result(pair, write, tmp_path):
    path = write("a.docx", document(pair, as_docx("The dog sleeps.", "A cat runs.", "Birds sing here."), "docx"))
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    subprocess.run(
        ["soffice", profile, "--headless", "--convert-to", "txt:Text (encoded):UTF8", path], cwd=tmp_path, timeout=200
    )
    assert "Aö catö runsö.\tBirdsö singö hereö." in (tmp_path / "a.txt").read_text(encoding="utf-8")
    assert [one.text for one in docx.Document(path).comments] == ["Birdsö singö hereö."]

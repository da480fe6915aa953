"""LibreTranslate's API, by hand and through its clients."""

import io
import json

import docx
import pytest
import requests
from builders import ENGLISH, GERMAN, succeed
from deep_translator import LibreTranslator
from libretranslatepy import LibreTranslateAPI
from servers import serving, wait_until

from hf_dual import DualModel, InputError
from hf_dual.engines.exported import ExportedModel
from hf_dual.serve import documents

THERE = {"source": "en", "target": "de"}


@pytest.fixture(scope="module")
def url(export_folder):
    with serving(ExportedModel(export_folder), char_limit=2000, file_limit=1) as server:
        yield server.url


@pytest.fixture(scope="module")
def expected(export_folder):
    return succeed("translate", export_folder, "--to", "de", stdin="\n".join(ENGLISH[:4])).splitlines()


def translate(url, **fields):
    return requests.post(f"{url}/translate", json=THERE | fields).json()


@pytest.mark.parametrize("way", ["json", "data", "params", "files"])
def test_fields_come_as_json_as_a_form_or_in_the_query(way, url, expected):
    fields = {"q": ENGLISH[0], "source": "EN", "target": "de-AT", "api_key": "", "alternatives": "0"}
    given = {name: (None, value) for name, value in fields.items()} if way == "files" else fields
    assert requests.post(f"{url}/translate", **{way: given}).json() == {"translatedText": expected[0]}


def test_the_reply_is_shaped_like_the_question(url, expected):
    assert translate(url, q=[*ENGLISH[:2], ""]) == {"translatedText": [*expected[:2], ""]}
    assert translate(url, q=[]) == {"translatedText": []}
    reply = translate(url, q=f"{ENGLISH[0]}\r\n\n{ENGLISH[1]} {ENGLISH[2]}\n")
    assert reply["translatedText"] == f"{expected[0]}\r\n\n{expected[1]} {expected[2]}\n"
    assert translate(url, q="As it is.", target="en") == {"translatedText": "As it is."}


def test_alternatives_are_the_next_of_the_ranking(url, export_folder):
    ranked = json.loads(succeed("translate", export_folder, "--to", "de", "--n_best", 3, stdin=ENGLISH[0]))
    best, *others = (one["translation_text"] for one in ranked)
    assert others and translate(url, q=ENGLISH[0], alternatives=2) == {"translatedText": best, "alternatives": others}
    assert translate(url, q=[ENGLISH[0]], alternatives=99)["alternatives"][0][:2] == others


def test_each_text_is_detected_by_itself(url, expected):
    reply = translate(url, q=[ENGLISH[0], GERMAN[1]], source="auto")
    assert reply["translatedText"] == [expected[0], GERMAN[1]]
    assert [(one["language"], 90 < one["confidence"] <= 100) for one in reply["detectedLanguage"]] == [
        ("en", True),
        ("de", True),
    ]


def test_html_keeps_its_markup_whatever_encoding_it_declares(url, expected):
    page = '<meta charset="latin-1"><p title="">{}</p><script>var dog = "ě";</script>'
    assert translate(url, q=[page.format(one) for one in ENGLISH[:2]], format="html") == {
        "translatedText": [page.format(one) for one in expected[:2]]
    }


def test_the_clients_work_unchanged(url, expected):
    client = LibreTranslateAPI(url + "/")
    assert client.translate(ENGLISH[0], "en", "de") == expected[0]
    assert client.detect(GERMAN[0])[0]["language"] == "de"
    assert [(one["code"], one["name"], one["targets"]) for one in client.languages()] == [
        ("en", "English", ["de"]),
        ("de", "German", ["en"]),
    ]
    deep = LibreTranslator(source="en", target="de", api_key="any", custom_url=url + "/")
    assert deep.translate_batch(ENGLISH[:2]) == expected[:2]


@pytest.mark.parametrize(
    ("request_", "status", "words"),
    [
        ({"json": THERE}, 400, "missing q"),
        ({"json": THERE | {"q": ""}}, 400, "missing q"),
        ({"json": {"q": "a", "source": "en"}}, 400, "missing target"),
        ({"json": THERE | {"q": [1]}}, 400, "parameter q"),
        ({"json": THERE | {"q": "a", "format": "pdf"}}, 400, "'text' or 'html'"),
        ({"json": THERE | {"q": "a", "alternatives": -1}}, 400, "alternatives"),
        ({"json": THERE | {"q": "a", "target": "fr"}}, 400, "fr is not supported"),
        ({"json": THERE | {"q": ["a" * 1500] * 34}}, 400, "limit is 50,000"),
        ({"json": THERE | {"q": "a" * 2001}}, 400, "limit is 2,000"),
        ({"json": THERE | {"q": "a" * 700_000}}, 400, "limit of 50,000"),
        ({"json": THERE | {"q": "\ud800"}}, 400, "Invalid JSON"),
        ({"json": ["q"]}, 400, "an object"),
        ({"data": "[" * 9000, "headers": {"Content-Type": "application/json"}}, 400, "Invalid JSON"),
        ({"data": b"\xff{", "headers": {"Content-Type": "application/json"}}, 400, "Invalid JSON"),
        ({"data": "x", "headers": {"Content-Type": "multipart/form-data; boundary=b"}}, 400, "multipart"),
        ({"data": "x", "headers": {"Content-Type": "multipart/form-data"}}, 400, "boundary"),
        ({"data": iter([b"q=" + b"a" * 700_000])}, 400, "limit of 50,000"),
    ],
)
def test_a_bad_request_is_told_why(request_, status, words, url):
    reply = requests.post(f"{url}/translate", **request_)
    assert reply.status_code == status and words in reply.json()["error"]


def test_the_other_addresses(url):
    settings = requests.get(f"{url}/frontend/settings").json()
    assert settings["charLimit"] == 2000 and not settings["keyRequired"] and ".docx" in settings["supportedFilesFormat"]
    assert requests.get(f"{url}/health").json() == {"status": "ok"}
    assert [requests.get(f"{url}/{path}").json() for path in ("nothing", "translate")] == [
        {"error": "Not Found"},
        {"error": "Method Not Allowed"},
    ]
    described = requests.get(f"{url}/openapi.json").json()["paths"]["/translate"]["post"]["requestBody"]
    assert set(described["content"]["application/json"]["schema"]["required"]) == {"q", "source", "target"}


def test_a_document_comes_back_under_a_name_that_expires(url, expected, monkeypatch):
    document, file = docx.Document(), io.BytesIO()
    document.add_paragraph(ENGLISH[0])
    document.save(file)

    def upload(name, content):
        return requests.post(f"{url}/translate_file", THERE, files={"file": (name, content)})

    links = [upload("../ü; x.docx", file.getvalue()).json()["translatedFileUrl"] for _ in range(2)]
    assert links[0].startswith(f"{url}/download_file/") and links[0] != links[1]
    download = requests.get(links[0])
    assert [one.text for one in docx.Document(io.BytesIO(download.content)).paragraphs] == expected[:1]
    assert download.headers["Content-Disposition"] == "attachment; filename*=utf-8''%C3%BC%3B%20x.de.docx"

    monkeypatch.setattr(documents, "KEPT_SECONDS", 0.01)
    link = upload("a.txt", "1").json()["translatedFileUrl"]
    wait_until(lambda: requests.get(link).status_code == 404)
    monkeypatch.setattr(documents, "MOST_CHARACTERS", 10)
    refused = [upload("a.pdf", "x"), upload("a.docx", "x"), upload("a.md", "word " * 9), upload("a.md", "x" * 2**21)]
    assert [one.status_code for one in refused] == [400, 400, 400, 413]
    assert all(name in one.json()["error"] for name, one in zip(["a.pdf", "a.docx", "a.md"], refused, strict=False))


def test_sentences_and_their_check_agree_with_the_commands(url, export_folder, write):
    text = f"- {ENGLISH[0]} {ENGLISH[1]}\n\n{ENGLISH[2]}"
    parts = requests.post(f"{url}/sentences", json=THERE | {"q": text, "alternatives": 1}).json()["parts"]
    whole = "".join(part if isinstance(part, str) else part["translations"][0] for part in parts)
    assert whole == translate(url, q=text)["translatedText"]
    assert [part["source"] for part in parts if isinstance(part, dict)] == ENGLISH[:3]

    (found,) = requests.post(f"{url}/check", json=THERE | {"q": ENGLISH[:1], "translations": GERMAN[1:2]}).json()
    data = write("d.tsv", f"en\tde\n{ENGLISH[0]}\t{GERMAN[1]}\n")
    printed = json.loads(succeed("check", export_folder, "--to", "de", "--data", data))
    assert [word.strip() for word, is_marked in found["source"] if is_marked] == printed["omitted"] != []
    assert found["backTranslation"] == translate(url, q=GERMAN[1], source="de", target="en")["translatedText"]


def test_several_pairs_each_get_their_own_glossary_and_memory(exported, trained, write):
    sides = ((one.model, one.tokenizer) for one in trained.directions)
    other = DualModel.from_models(*sides, source_lang="en", target_lang="fr")
    aids = {"glossary": write("g.tsv", "en\tde\ndog\tKöter\n"), "memory": [write("m.tsv", "en\tfr\nHello.\tSalut.\n")]}
    with serving(exported, other, **aids) as server:
        assert [
            "Köter" in translate(server.url, q="The dog sleeps.", target=to)["translatedText"] for to in ("de", "fr")
        ] == [True, False]
        assert translate(server.url, q="Hello.", target="fr")["translatedText"] == "Salut."
        assert translate(server.url, q="Hello.", target="de")["translatedText"] != "Salut."
        assert "not available" in translate(server.url, q="a", source="de", target="fr")["error"]
        found = requests.post(f"{server.url}/detect", {"q": "Le chien dort dans la maison depuis ce matin."}).json()
        assert "fr" in [one["language"] for one in found] and "en" not in [one["language"] for one in found]
    with pytest.raises(InputError, match="must name the two languages"):
        serving(exported, other, glossary=write("bare.tsv", "dog\tKöter\n")).__enter__()
    with pytest.raises(InputError, match="second model that translates en-de"):
        serving(exported, trained).__enter__()

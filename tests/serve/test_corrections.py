import json

import pytest
import requests
from builders import ENGLISH, fail, succeed
from servers import serving

from hf_dual.errors import InputError
from hf_dual.serve import corrections

BETTER = '=Ein "Hund" <b>&</b>\u2028 schläft, 1+1.'


def post(server, path, q, source="en", target="de", **fields):
    return requests.post(f"{server.url}/{path}", data={"q": q, "source": source, "target": target} | fields)


def test_a_correction_answers_at_once_after_a_crash_and_as_a_memory(exported, export_folder, tmp_path):
    file, shown = tmp_path / "new/c.jsonl", BETTER.replace("\u2028", " ")
    with serving(exported, corrections=file, api_key="k") as server:
        assert requests.get(f"{server.url}/frontend/settings").json()["suggestions"]
        assert [post(server, "suggest", ENGLISH[0], s="x", api_key=key).status_code for key in ("", "j")] == [400, 403]
        assert post(server, "suggest", "a\nb", s="x", api_key="k").status_code == 400 and file.read_bytes() == b""
        for better in ("Erst so.", BETTER):
            assert post(server, "suggest", ENGLISH[0], s=better, api_key="k").json() == {"success": True}
        reply = post(server, "translate", f"{ENGLISH[1]} {ENGLISH[0]}", api_key="k", alternatives=1).json()
        assert reply["translatedText"].endswith(shown)
    whole = file.read_bytes()
    assert json.loads(whole.split(b"\n")[1]) == {"en": ENGLISH[0], "de": BETTER, "corrected": "de"}
    file.write_bytes(whole + b'{"en": "cut of')
    with serving(exported, corrections=file) as server:
        assert post(server, "translate", ENGLISH[0]).json()["translatedText"] == shown
        assert post(server, "translate", "Erst so.", "de", "en").json()["translatedText"] != ENGLISH[0]
    assert file.read_bytes() == whole
    assert succeed("translate", export_folder, "--to", "de", "--memory", file, stdin=ENGLISH[0]) == shown + "\n"


def test_nothing_is_stored_without_the_flag_or_beyond_the_limit(exported, tmp_path, monkeypatch):
    with serving(exported) as server:
        assert post(server, "suggest", ENGLISH[0], s="x").status_code == 403
    monkeypatch.setattr(corrections, "MOST_MEGABYTES", 100 / 2**20)
    with serving(exported, corrections=(file := tmp_path / "c.jsonl")) as server:
        assert [post(server, "suggest", "A dog.", s=text).status_code for text in ("Eins.", "x" * 60)] == [200, 507]
        assert post(server, "translate", "A dog.").json()["translatedText"] == "Eins."
    assert file.read_text().count("\n") == 1


def test_a_file_of_another_kind_and_a_server_without_a_key_are_refused(export_folder, write):
    assert "c.jsonl" in fail("serve", export_folder, "--port", 0, "--corrections", write("c.tsv", "a\tb\n"))
    assert "--api_key" in fail("serve", export_folder, "--no_api_key", "--corrections", write("c.jsonl", ""))
    with pytest.raises(InputError, match="line 1"):
        list(corrections.Corrections(file := write("notes.jsonl", "My notes"), ["en", "de"]).read())
    assert file.read_text() == "My notes"


def test_the_examples_of_the_api_run(exported, tmp_path):
    with serving(exported, corrections=tmp_path / "c.jsonl") as server:
        paths = requests.get(f"{server.url}/openapi.json").json()["paths"]
        for path in ("/translate", "/detect", "/sentences", "/check", "/suggest"):
            example = paths[path]["post"]["requestBody"]["content"]["application/json"]["example"]
            assert requests.post(server.url + path, json=example).status_code == 200

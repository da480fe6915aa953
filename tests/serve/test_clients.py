"""What Weblate sends, what a proxy adds, and what must not take the server away from those who have its key."""

import mimetypes
import shutil
import socket
from contextlib import ExitStack

import pytest
import requests
from builders import ENGLISH, new_pair
from servers import command, serving
from stand_ins import marked, writing

from hf_dual import DualModel
from hf_dual.text.doubts import Doubt

FIELDS = {"q": ENGLISH[0], "source": "en", "target": "de"}


def renamed(pair, source, target):
    models = ((one.model, one.tokenizer) for one in pair.directions)
    return DualModel.from_models(*models, source_lang=source, target_lang=target)


def test_the_reply_has_the_doubts_of_each_text(exported):
    with serving(exported) as server, writing(lambda text: "" if "cat" in text else marked(text)):

        def reply(**fields):
            return requests.post(f"{server.url}/translate", json=FIELDS | fields).json()

        assert reply(q=["A dog.", "A cat."])["doubts"] == [[], [Doubt.UNTRANSLATED]]
        assert reply(q="<p>A cat.</p>", format="html")["doubts"] == [Doubt.UNTRANSLATED]
        assert reply(q="A dog.") == {"translatedText": "Aö dogö."}


def test_weblate_can_add_and_use_a_server_with_any_pair(trained):
    with serving(renamed(trained, "pt_BR", "deu_Latn"), char_limit=520) as server, writing(marked):

        def post(**fields):
            return requests.post(f"{server.url}/translate", json=FIELDS | fields)

        assert post(q=["test"]).json()["translatedText"] == ["test"] and post(q=["dog"]).status_code == 400
        listed = requests.get(f"{server.url}/languages").json()
        assert [(one["code"], one["targets"]) for one in listed] == [("pt-BR", ["de"]), ("de", ["pt-BR"])]
        assert len(post(q=["Um cão. " * 64] * 20, source="pt-BR").json()["translatedText"]) == 20
        assert post(q=["a" * 521], source="pt-BR").status_code == 400


@pytest.mark.parametrize("header", ["X-Forwarded-For", "Forwarded", "X-Real-IP", "Via"])
def test_a_forwarded_request_needs_a_key(exported, header):
    for policy, status in (({}, 403), ({"api_key": "k", "is_private": False}, 200)):
        with serving(exported, **policy) as server:
            reply = requests.post(f"{server.url}/translate", FIELDS | {"api_key": "k"}, headers={header: "192.0.2.1"})
            assert reply.status_code == status


def test_a_proxy_that_adds_no_header_is_known_by_its_protocol(exported):
    with serving(exported) as server, socket.create_connection(("127.0.0.1", server.port)) as proxy:
        proxy.sendall(b"GET /languages HTTP/1.0\r\nHost: 127.0.0.1\r\n\r\n")
        assert b" 403 " in proxy.recv(100)


def test_half_sent_requests_keep_nobody_out(exported):
    with serving(exported, api_key="k", is_private=False) as server, ExitStack() as stack:
        stalled = [stack.enter_context(socket.create_connection(("127.0.0.1", server.port))) for _ in range(140)]
        for one in stalled:
            one.sendall(b"POST /translate HTTP/1.1\r\nHost: a\r\nContent-Length: 99\r\n\r\nq=")
        assert requests.post(f"{server.url}/translate", FIELDS | {"api_key": "k"}).ok
        assert b" 408 " in stalled[0].recv(100)


def test_the_pages_scripts_have_their_type_whatever_the_system_says(exported):
    mimetypes.add_type("text/plain", ".js")
    with serving(exported) as server:
        assert requests.get(f"{server.url}/page/main.js").headers["Content-Type"].startswith("text/javascript")


@pytest.mark.slow
def test_a_server_outlives_a_copy_over_its_folder(pair_folder, tmp_path):
    served = shutil.copytree(pair_folder, tmp_path / "served")
    new_pair(width=8).save_pretrained(tmp_path / "other")
    with command(tmp_path / "log", served, "--engine", "transformers") as server:
        before = requests.post(f"{server.url}/translate", FIELDS).json()
        shutil.copytree(tmp_path / "other", served, dirs_exist_ok=True)
        assert requests.post(f"{server.url}/translate", FIELDS).json() == before

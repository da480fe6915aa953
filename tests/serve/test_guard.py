"""Who may call the server, what it logs, and how it ends."""

import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests
from builders import ENGLISH, fail
from servers import command, serving, wait_until

FIELDS = {"q": ENGLISH[0], "source": "en", "target": "de"}


def status(url, headers=None, **fields):
    return requests.post(f"{url}/translate", FIELDS | fields, headers=headers).status_code


def held(server, monkeypatch):
    """Searches wait for the event that this gives, after they have put their sentences into the list."""
    translator = server.service.routes.route("en", "de").translator
    release, seen, choices = threading.Event(), [], translator.translate_sentences

    def waiting(sentences):
        seen.extend(one.raw for one in sentences)
        assert release.wait(30)
        return choices(sentences)

    monkeypatch.setattr(translator, "translate_sentences", waiting)
    return release, seen


def test_a_key_guards_all_work(exported):
    with serving(exported, api_key="sécret", is_private=False) as server:
        assert [status(server.url, api_key=key) for key in ("", "wrong", "sécret")] == [400, 403, 200]
        for path in ("detect", "translate_file", "sentences", "check"):
            assert requests.post(f"{server.url}/{path}", FIELDS | {"api_key": "wrong"}).status_code == 403
        assert requests.get(f"{server.url}/languages").ok
        assert status(server.url, {"Host": "translate.example.org"}, api_key="sécret") == 200


def test_other_sites_are_refused_unless_they_are_named(exported):
    with serving(exported, origins=["https://cat.example.org"]) as server:
        origins = ["https://other.example.org", "null", "http://127.0.0.1:1", server.url, "https://cat.example.org"]
        assert [status(server.url, {"Origin": origin}) for origin in origins] == [403, 403, 403, 200, 200]
        assert [status(server.url, {"Host": host}) for host in ("other.example.org", "[", "localhost:80")] == [
            403,
            403,
            200,
        ]
        allowed = requests.get(f"{server.url}/health", headers={"Origin": origins[-1]}).headers
        assert allowed["Access-Control-Allow-Origin"] == origins[-1]
    with serving(exported) as server:
        asking = {"Origin": origins[-1], "Access-Control-Request-Method": "POST"}
        assert "Access-Control-Allow-Origin" not in requests.options(f"{server.url}/translate", headers=asking).headers


def test_a_full_queue_refuses_at_once_and_a_client_that_leaves_frees_its_place(exported, monkeypatch):
    with serving(exported, queue_limit=2) as server, ThreadPoolExecutor() as pool:
        release, seen = held(server, monkeypatch)
        first = pool.submit(status, server.url)
        wait_until(lambda: seen)
        with socket.create_connection(("127.0.0.1", server.port)) as leaving:
            leaving.sendall(b"POST /translate?q=Never+mind.&source=en&target=de HTTP/1.1\r\nHost: localhost\r\n\r\n")
            wait_until(lambda: server.service.scheduler._arrived)
            refused = requests.post(f"{server.url}/translate", FIELDS)
            assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1") and "busy" in refused.text
            assert requests.get(f"{server.url}/health").ok
        wait_until(lambda: status(server.url, q="") == 400)
        release.set()
        assert first.result() == status(server.url) == 200 and "Never mind." not in seen


def test_a_failure_is_logged_without_its_text(exported, monkeypatch, caplog):
    def failing(sentences):
        raise KeyError(sentences[0].raw)

    with serving(exported) as server:
        monkeypatch.setattr(server.service.routes.route("en", "de").translator, "translate_sentences", failing)
        reply = requests.post(f"{server.url}/translate", FIELDS)
    assert reply.status_code == 500 and "error" in reply.json()
    assert "KeyError" in caplog.text and ENGLISH[0] not in caplog.text + reply.text


@pytest.mark.slow
def test_the_command_logs_no_text_and_finishes_its_requests_on_sigterm(export_folder, tmp_path):
    log, secret = tmp_path / "log", "Zebulon " * 300
    with command(log, export_folder, "--api_key", "hush") as server, ThreadPoolExecutor() as pool:
        assert server.url.startswith("http://127.0.0.1:")
        fields = FIELDS | {"api_key": "hush"}
        assert requests.post(f"{server.url}/translate", params=fields | {"q": secret}).ok
        assert requests.post(f"{server.url}/translate_file", fields, files={"file": ("Zebulon.md", secret)}).ok
        assert requests.get(f"{server.url}/Zebulon").status_code == 404

        def slowly():
            yield b"api_key=hush&source=en&target=de&"
            requests.get(f"{server.url}/health")
            server.process.send_signal(signal.SIGTERM)
            wait_until(lambda: isinstance(pool.submit(requests.get, server.url).exception(), OSError))
            yield b"q=The+dog+sleeps."

        form = {"Content-Type": "application/x-www-form-urlencoded"}
        assert requests.post(f"{server.url}/translate", slowly(), headers=form).json()["translatedText"]
        assert server.process.wait(30) == 0
    assert "/translate 200" in log.read_text() and "Zebulon" not in log.read_text() and "hush" not in log.read_text()


def test_an_unsafe_or_impossible_start_is_refused(export_folder, monkeypatch):
    monkeypatch.delenv("HF_DUAL_API_KEY", raising=False)
    assert "--no_api_key" in fail("serve", export_folder, "--host", "0.0.0.0")
    assert "empty" in fail("serve", export_folder, "--api_key", "")
    assert "without a path" in fail("serve", export_folder, "--allow_origin", "example.org")
    assert "--char_limit must be" in fail("serve", export_folder, "--char_limit", 0)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Choose another" in fail("serve", export_folder, "--port", taken.getsockname()[1])

"""The page, in Chromium."""

import shutil
from contextlib import contextmanager

import pytest
import requests
from builders import ENGLISH, GERMAN
from playwright.sync_api import expect, sync_playwright
from servers import serving

from hf_dual import DualModel

pytestmark = [pytest.mark.browser, pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")]
expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser, request):
    """It fails the test on an error of a script, and on any request for another host, which is not sent."""
    width = getattr(request, "param", 1200)
    page = browser.new_page(viewport={"width": width, "height": 700}, permissions=["clipboard-read", "clipboard-write"])
    faults = []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
    page.route(lambda url: "//127.0.0.1:" not in url, lambda route: faults.append(route.request.url) or route.abort())
    yield page
    page.close()
    assert faults == []


def visit(page, server):
    page.goto(server.url)
    expect(page.locator("#count")).to_contain_text("0 /")


def ask(server, path, q, **fields):
    return requests.post(f"{server.url}/{path}", json={"q": q, "source": "en", "target": "de"} | fields).json()


def test_typing_choosing_and_swapping_by_keyboard(page, exported):
    with serving(exported) as server:
        visit(page, server)
        reply = ask(server, "translate", ENGLISH[0], alternatives=3)
        page.keyboard.type(ENGLISH[0])
        expect(page.locator("#choices button")).to_have_text([reply["translatedText"], *reply["alternatives"]])
        expect(page.locator("#back")).not_to_have_text("…")
        for key in ("Tab", "Tab", "Enter", "ArrowDown", "Enter"):
            page.keyboard.press(key)
        expect(page.locator("#output")).to_have_text(second := reply["alternatives"][0])
        back = ask(server, "translate", second, source="de", target="en")["translatedText"]
        expect(page.locator("#back")).to_have_text(back)
        page.keyboard.press("Alt+s")
        expect(page.locator("#input")).to_have_value(second)
        expect(page.locator("#output")).to_have_text(back)
        expect(page.locator("#target")).to_have_value("en")


def test_doubted_words_are_marked_on_both_sides(page, exported, write):
    with serving(exported, memory=[write("m.tsv", f"en\tde\n{ENGLISH[0]}\t{GERMAN[1]}\n")]) as server:
        visit(page, server)
        (found,) = ask(server, "check", ENGLISH[:1], translations=GERMAN[1:2])
        assert found["omitted"] and found["unsupported"]
        page.fill("#input", ENGLISH[0])
        expect(page.locator("#marked mark")).to_have_text(found["omitted"])
        expect(page.locator("#output mark")).to_have_text(found["unsupported"])


def test_detection_turns_the_direction_round(page, exported):
    with serving(exported) as server:
        visit(page, server)
        page.select_option("#source", "auto")
        page.fill("#input", GERMAN[0])
        expect(page.locator("#target")).to_have_value("en")
        expect(page.locator("#source option").first).to_have_text("German (detected)")


def test_text_stays_text_and_errors_are_shown(page, exported):
    markup = '<img src="x" onerror="document.title=1">'
    with serving(exported, api_key="k", char_limit=200) as server:
        visit(page, server)
        page.fill("#input", f"{ENGLISH[0]} {markup}")
        expect(page.get_by_role("alert")).to_contain_text("needs an API key")
        page.fill("#key", "k")
        expect(page.locator("#output")).to_contain_text(markup)
        page.set_input_files("#file", {"name": "<img src=x>.pdf", "mimeType": "text/plain", "buffer": b"x"})
        expect(page.locator(".document")).to_contain_text("<img src=x>.pdf")
        assert page.locator("img").count() == 0
        page.fill("#input", "a" * 201)
        expect(page.get_by_role("alert")).to_contain_text("the limit is 200")
        expect(page.locator("#output")).to_be_empty()
    page.fill("#input", "a")
    expect(page.get_by_role("alert")).to_contain_text("does not answer")


def test_a_dropped_document_is_downloaded_translated(page, exported):
    with serving(exported) as server:
        visit(page, server)
        script = "text => { const made = new DataTransfer(); made.items.add(new File([text], 'a.md')); return made; }"
        page.dispatch_event("#input", "drop", {"dataTransfer": page.evaluate_handle(script, f"# {ENGLISH[0]}\n")})
        with page.expect_download() as download:
            page.get_by_role("link", name="Download").press("Enter")
        assert download.value.suggested_filename == "a.de.md"
        assert download.value.path().read_text() == f"# {ask(server, 'translate', ENGLISH[0])['translatedText']}\n"


def test_a_phone_and_a_script_that_runs_from_right_to_left(page, trained):
    sides = ((one.model, one.tokenizer) for one in trained.directions)
    with serving(DualModel.from_models(*sides, source_lang="ar", target_lang="de")) as server:
        page.set_viewport_size({"width": 320, "height": 640})
        visit(page, server)
        page.fill("#input", f"{ENGLISH[0]} https://example.org/{'long' * 40}")
        expect(page.locator("#details")).to_be_visible()
        assert [page.get_attribute(one, "dir") for one in ("#input", "#marked", "#output")] == ["rtl", "rtl", "ltr"]
        assert page.evaluate("document.documentElement.scrollWidth") <= 320


def test_the_page_of_the_api_needs_nothing_from_outside(page, exported):
    with serving(exported) as server:
        page.goto(f"{server.url}/docs")
        expect(page.get_by_text("/translate_file", exact=True)).to_be_visible()


on_both_widths = pytest.mark.parametrize("page", [1200, 375], ids=["desktop", "phone"], indirect=True)


def sentences(page):
    return page.locator("#output .sentence")


def paste(page, text):
    """`fill` would enter it line by line."""
    page.locator("#input").evaluate("(one, text) => { one.value = text; one.dispatchEvent(new Event('input')) }", text)


def write_over(page, number, text):
    sentences(page).nth(number).click()
    page.keyboard.press("Control+a")
    page.keyboard.type(text)


@contextmanager
def holding(page, path):
    """Requests to that address get their replies only at the end."""
    held = []
    page.route(f"**/{path}", lambda route: held.append(route))
    yield
    while not held:
        page.wait_for_timeout(20)
    for route in held:
        route.continue_()
    page.unroute(f"**/{path}")


@on_both_widths
def test_an_edit_outlasts_typing_a_swap_and_a_reload_and_can_be_saved(page, exported, tmp_path):
    text = f"{ENGLISH[0]} {ENGLISH[0]}"
    with serving(exported, api_key="k", corrections=tmp_path / "c.jsonl") as server:
        visit(page, server)
        page.fill("#key", "k")
        page.fill("#input", text)
        usual = ask(server, "translate", ENGLISH[0], api_key="k")["translatedText"]
        write_over(page, 1, "Mein <b>Satz</b>.")
        page.fill("#input", text := f"{ENGLISH[1]} {text}")
        expected = [ask(server, "translate", ENGLISH[1], api_key="k")["translatedText"], usual, "Mein <b>Satz</b>."]
        expect(sentences(page)).to_have_text(expected)
        for back in (lambda: page.keyboard.press("Control+z"), lambda: page.click("#swap")):
            page.click("#swap")
            expect(page.locator("#input")).to_have_value(" ".join(expected))
            back()
            expect(page.locator("#input")).to_have_value(text)
        page.dblclick("#swap")
        expect(page.locator("#status")).to_be_empty()
        page.reload()
        expect(sentences(page)).to_have_text(expected)
        assert (page.input_value("#input"), page.input_value("#target")) == (text, "de")
        assert (tmp_path / "c.jsonl").read_text() == ""
        sentences(page).nth(2).click()
        page.click("#save")
        expect(page.locator("#saved")).to_have_text("Saved.")
        assert ask(server, "translate", ENGLISH[0], api_key="k")["translatedText"] == "Mein <b>Satz</b>."

        page.click("#swap")
        expect(page.locator("#target")).to_have_value("en")
        page.fill("#input", GERMAN[3])
        page.click("#history summary")
        page.locator("#earlier button").click()
        expect(page.locator("#input")).to_have_value(text)
        expect(page.locator("#earlier button")).to_have_text([GERMAN[3]])


def test_a_choice_stays_with_a_full_stop_and_an_edit_of_a_changed_sentence_is_offered(page, exported):
    with serving(exported) as server:
        visit(page, server)
        page.fill("#input", ENGLISH[0].rstrip("."))
        chosen = page.locator("#choices button").nth(1).text_content()
        page.locator("#choices button").nth(1).click()
        page.fill("#input", ENGLISH[0])
        expect(page.locator("#status")).to_be_empty()
        expect(page.locator("#output")).to_contain_text(chosen)
        write_over(page, 0, "Meiner.")
        page.fill("#input", other := ENGLISH[0].replace(".", " today."))
        expect(page.locator("#output")).to_have_text(ask(server, "translate", other)["translatedText"])
        expect(page.locator("#choices button").last).to_have_text("Meiner.")


def test_what_arrives_late_takes_neither_the_focus_nor_the_typing_and_copy_waits(page, exported):
    with serving(exported) as server:
        visit(page, server)
        with holding(page, "check"), holding(page, "translate_file"):
            page.set_input_files("#file", {"name": "a.txt", "mimeType": "text/plain", "buffer": ENGLISH[2].encode()})
            page.fill("#input", f"{ENGLISH[0]} {ENGLISH[1]}")
            write_over(page, 1, "Halb")
        expect(page.get_by_role("link", name="Download")).to_be_visible()
        expect(page.locator("#back")).not_to_contain_text("…")
        page.keyboard.type(" und ganz.")
        expect(sentences(page).nth(1)).to_have_text("Halb und ganz.")
        with holding(page, "sentences"):
            page.fill("#input", ENGLISH[4])
            page.click("#copy")
            expect(page.locator("#status")).to_have_text("Translating…")
        expect(page.locator("#status")).to_have_text("Copied.")
        assert page.evaluate("navigator.clipboard.readText()") == ask(server, "translate", ENGLISH[4])["translatedText"]


@on_both_widths
def test_messages_and_alternatives_are_in_view_beside_a_long_text(page, exported):
    with serving(exported, char_limit=3000) as server:
        visit(page, server)
        page.fill("#input", "\n".join([ENGLISH[0]] * 30))
        sentences(page).nth(12).click()
        for part in (page.locator("#choices button").first, sentences(page).nth(12), page.locator("#copy")):
            expect(part).to_be_in_viewport()
        page.set_input_files("#file", {"name": "a.pdf", "mimeType": "text/plain", "buffer": b"x"})
        expect(page.locator(".document .wrong")).to_be_in_viewport()
        paste(page, "a\n" * 2000)
        expect(page.get_by_role("alert")).to_be_in_viewport()


def test_the_other_language_is_noticed_and_each_document_has_its_card(page, exported):
    files = {
        "de.txt": " ".join(GERMAN[:3]).encode(),
        "x.pdf": b"x",
        "none.md": b"`a`",
        "old.txt": "Café".encode("cp1252"),
    }
    files["odd.md"] = f"{ENGLISH[1]}\n\nThe dog has 98765 toys.\n".encode()
    with serving(exported) as server:
        visit(page, server)
        page.fill("#input", text := " ".join(GERMAN[:2]))
        page.get_by_role("button", name="Translate it into English").click()
        expect(page.locator("#target")).to_have_value("en")
        expect(page.locator("#input")).to_have_value(text)
        page.fill("#input", "")
        page.select_option("#source", "auto")
        page.select_option("#target", "de")
        page.set_input_files("#file", [{"name": n, "mimeType": "text/plain", "buffer": b} for n, b in files.items()])
        cards = page.locator(".document")
        expect(cards).to_contain_text(["Download", "not supported", "Nothing in this file", "UTF-8", "Line 3"])
        assert "--" not in cards.nth(3).text_content() and "The dog has 98765 toys." in cards.nth(4).text_content()
        with page.expect_download() as download:
            cards.first.get_by_role("link").click()
        assert download.value.suggested_filename == "de.en.txt"


def test_it_recovers_once_the_server_is_back_and_names_an_expired_download(page, exported):
    with serving(exported) as server:
        visit(page, server)
        page.set_input_files("#file", {"name": "a.txt", "mimeType": "text/plain", "buffer": ENGLISH[2].encode()})
        expect(link := page.get_by_role("link", name="Download")).to_be_visible()
    paste(page, "\n".join(["Dog."] * 1001))
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    with serving(exported, port=server.port):
        expect(sentences(page)).to_have_count(1001)
        expect(page.locator("#back")).not_to_contain_text("…")
        expect(page.get_by_role("alert")).to_be_hidden()
        link.click()
        page.get_by_role("button", name="Translate it again").click()
        expect(link).to_be_visible()

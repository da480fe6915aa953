"""The page, in Chromium."""

import shutil

import pytest
import requests
from builders import ENGLISH, GERMAN
from playwright.sync_api import expect, sync_playwright
from servers import serving

from hf_dual import DualModel

pytestmark = [pytest.mark.browser, pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")]
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser):
    """It fails the test on an error of a script, and on any request for another host, which is not sent."""
    page, faults = browser.new_page(), []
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
        expect(page.get_by_role("alert")).to_contain_text("<img src=x>.pdf")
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

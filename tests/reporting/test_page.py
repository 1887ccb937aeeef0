"""The report, in a real browser."""

import pytest
from browsing import HOSTILE, chromium, needs_browser
from helpers import TOY, refusal, succeeds, write
from playwright.sync_api import expect

import stylekit

pytestmark = needs_browser


@pytest.fixture(autouse=True)
def _charts():
    """In place of conftest.py's, so that they are drawn."""


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def visit(browser):
    """Opens a page offline. A script's error or a request for another file fails the test."""
    page, faults = browser.new_page(offline=True), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: faults.append(message.text))

    def visit(path):
        page.on(
            "request", lambda r: r.url in path.as_uri() or r.url[:5] == "data:" or faults.append(r)
        )
        page.goto(path.as_uri())
        return page

    yield visit
    page.close()
    assert faults == []


def test_a_runs_report(trained, visit):
    page = visit(trained / "report.html")
    expect(page.locator(".scores").first).to_contain_text("copy")
    for chart in ("dev bleu", "transfer loss", "bleu by strength"):
        assert page.get_by_alt_text(f"Chart of {chart}").evaluate("image => image.naturalWidth")
    expect(page.locator(".edits").first).to_contain_text("you thou")
    expect(page.locator("details[open] caption")).to_have_text(
        ["content attention", "style attention"]
    )
    expect(page.locator("#recipe")).to_contain_text('name = "dual_encoder"')
    for width in (360, 1400):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_a_report_shows_alpha_and_whether_the_style_is_heeded(tmp_path, visit):
    overrides = {"model.steer": False, "model.adjuster": "zeros"}
    page = visit(tmp_path / stylekit.run(TOY, overrides=overrides).folder / "report.html")
    assert page.get_by_alt_text("Chart of α").evaluate("image => image.naturalWidth")
    expect(page.locator("body")).to_contain_text("the style asked for in 0% of dev sentences")
    expect(page.locator("#scores")).to_contain_text("hardly heeds the style")


def test_sentences_are_searched_sorted_and_paged(tmp_path, visit):
    sources = [f"the king gave {n} loaves away" for n in range(40)]
    write(tmp_path / "source", "\n".join(sources))
    write(tmp_path / "output", "\n".join(sources).replace("gave 33 loaves", "sent 33 fish"))
    succeeds("score", "--source=source", "--reference=source", "--output=output", "--out=scored")
    page = visit(tmp_path / "scored/report.html")
    first = page.locator(".sentence").first
    page.click("#next")
    expect(page.locator("#count")).to_have_text("26 to 40 of 40")
    page.select_option("#sort", "bleu, lowest first")
    expect(first.locator("del")).to_have_text(["gave", "loaves"] * 2)
    expect(first.locator("ins")).to_have_text(["sent", "fish"] * 2)
    page.fill("#search", "GAVE 17")
    expect(page.locator(".sentence")).to_have_count(1)
    expect(first).to_contain_text("18. source")


def test_systems_side_by_side_and_users_text_stays_text(tmp_path, visit):
    write(tmp_path / "source", f"plain words {HOSTILE}")
    write(tmp_path / "output", f"{HOSTILE} other words")
    for file, name in (("source", "mine"), ("output", HOSTILE)):
        succeeds(
            "score", "--source=source", "--output", file, "--out", f"all/{file}", "--name", name
        )
    succeeds("compare", "all", "--html", "both.html")
    page = visit(tmp_path / "both.html")
    expect(page.locator(".sentence .heading")).to_contain_text([HOSTILE, "mine"])
    expect(page.locator(".sentence .text").first).to_have_text(f"plain words {HOSTILE}")
    expect(page.locator(".scores")).to_contain_text(HOSTILE)
    expect(page.locator("img[src=x]")).to_have_count(0)
    assert "is not a report" in refusal("compare", "all", "--html", "source")

"""`stylekit demo`: a real server, and a real browser."""

import re
import signal
import subprocess

import psutil
import pytest
from browsing import HOSTILE, chromium, needs_browser
from helpers import COMMAND, TOY, refusal
from playwright.sync_api import expect

import stylekit


@pytest.mark.slow
@needs_browser
def test_it_shows_each_runs_edits_and_asks_nothing_of_another_machine(trained):
    stylekit.run(TOY, "rules", overrides={"system": "lexicon", "train.directions": ["new-old"]})
    source = (trained / "outputs/test.new-old.source.txt").read_text().splitlines()[0]
    (expected,) = stylekit.load(trained).transfer([source], "old")
    assert expected != source
    command = [*COMMAND, "demo", str(trained), "rules", "--trust-plugins"]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server,
        chromium() as browser,
    ):
        try:
            address = re.search(r"http://127\.0\.0\.1:\d+", server.stdout.readline())[0]
            page, asked = browser.new_page(), []
            page.on("request", lambda request: asked.append(request.url))
            page.goto(address)
            model, rules = (page.locator("textarea:disabled").nth(n) for n in range(2))

            def rewrite(text):
                page.get_by_label("Sentence").fill(text)
                page.get_by_role("button", name="Rewrite").click()

            rewrite(source)
            expect(model).to_have_value(expected, timeout=30_000)
            (added, *_) = (word for word in expected.split() if word not in source)
            marked = page.locator(".edits ins", has_text=added).first
            expect(marked).to_have_css("text-decoration-line", "underline")
            removed = page.locator(".edits del").first
            expect(removed).to_have_css("text-decoration-line", "line-through")
            expect(rules).not_to_have_value("")

            page.get_by_label("Sentence").fill("something else")
            expect(model).to_have_value("")
            expect(page.locator(".edits")).to_have_count(0)
            rewrite(f"{source}\n\n{source}")
            expect(model).to_have_value(f"{expected}\n\n{expected}", timeout=30_000)

            page.get_by_label("number input for Strength").fill("0")
            page.get_by_label("new", exact=True).check()
            hostile = HOSTILE + " ${7*7}"
            rewrite(hostile)
            expect(model).to_have_value(hostile, timeout=30_000)
            expect(page.locator(".edits")).to_have_text(hostile)
            expect(page.locator("body")).to_contain_text("This model does not write 'new'.")
            expect(page.locator("img[src=x]")).to_have_count(0)

            assert [url for url in asked if not url.startswith((address, "data:", "blob:"))] == []
            sockets = psutil.Process(server.pid).net_connections()
            assert {end.ip for each in sockets for end in (each.laddr, each.raddr) if end} == {
                "127.0.0.1"
            }
        finally:
            server.send_signal(signal.SIGTERM)


def test_without_the_extra_it_says_how_to_get_it(monkeypatch):
    monkeypatch.setattr("stylekit.cli.demo.find_spec", lambda name: None)
    assert "pip install '.[demo]'" in refusal("demo", "run")

"""The report, in a real browser."""

import base64
import re
from types import SimpleNamespace

import pytest
from browsing import HOSTILE, chromium, needs_browser
from helpers import TOY, refusal, sets, succeeds, toy_with, write
from playwright.sync_api import expect

import stylekit
from stylekit.api.recipes import recipe_of
from stylekit.reporting.charts import short_names
from stylekit.tuning.objective import Tuning
from stylekit.tuning.report import write_summary
from stylekit.tuning.trials import Trial, TrialStore

pytestmark = [needs_browser, pytest.mark.slow]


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

    visited = []
    page.on("request", lambda r: r.url in visited or r.url[:5] == "data:" or faults.append(r))

    def visit(path):
        visited.append(path.as_uri())
        page.goto(path.as_uri())
        return page

    yield visit
    page.close()
    assert faults == []


def test_a_runs_report(trained, visit):
    page = visit(trained / "report.html")
    expect(page.locator(".headline")).to_contain_text(re.compile(r"^\+\d+\.\d\d bleu over copying"))
    expect(page.locator(".about")).to_contain_text("against the references. Higher is better.")
    expect(page.locator(".scores").first).to_contain_text("copy")
    page.emulate_media(media="print")
    expect(page.locator(".map td[style]").first).to_have_css("print-color-adjust", "exact")
    expect(page.locator(".scale")).to_be_visible()
    page.emulate_media(media="screen")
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
    assert "own report" in refusal("compare", "all", "--html", "all/source/report.html")
    succeeds("compare", "all", "--html", "both.html")


def test_two_systems_against_each_other_and_back_again(tmp_path, visit):
    sources = [f"and the LORD said unto him {n}" for n in range(30)]
    right = [source.replace("the LORD said", "Jehovah’s angel spake") for source in sources]
    first = [source.replace("the LORD", "Jehovah’s") for source in sources]
    second = [*first[:17], "something else entirely", *first[18:]]
    references = [["far from it", a, b] for a, b in zip(right, first[:1] + right[1:], strict=True)]
    results = [
        stylekit.score(sources, outputs, references, ["bleu"], name=name)
        for name, outputs in (("first", first), ("second", second))
    ]
    other = stylekit.score(sources[:5], first[:5], right[:5], ["bleu"], name="first")
    stylekit.compare([*results, other]).save_page("both.html")
    page = visit(tmp_path / "both.html")
    top = page.locator(".sentence").first
    expect(page.locator(".scores").first).to_contain_text("vs best, p = 1.000")
    expect(page.locator(".winner")).to_contain_text("its lead is not significant over first")
    expect(page.locator(".leads")).to_have_count(0)
    expect(page.locator(".edits tr").nth(1)).to_have_text(re.compile(r"Jehovah’s\s+30\s*30"))
    expect(
        top.locator(".label:text('against reference') + .text").first.locator("del, ins")
    ).to_have_count(0)
    expect(top.locator(".label:text('output') + .text").first).to_have_text(first[0])

    page.select_option("#other", "second")
    expect(top).to_contain_text("18. source")
    expect(top.locator("del")).to_have_text(["something else entirely"])
    page.select_option("#sort", "bleu, highest first")
    page.select_option("#system", "second")  # which swaps the two
    expect(page.locator("#other")).to_have_value("first")
    expect(page.locator("#sort")).to_have_value("bleu, highest first")
    page.select_option("#other", "")
    expect(page.locator("#sort")).to_have_value("bleu, highest first")
    page.select_option("#system", "")
    page.select_option("#sort", "second: bleu, lowest first")
    page.select_option("#system", "first")
    expect(page.locator("#sort")).to_have_value("bleu, lowest first")
    page.select_option("#system", "")
    expect(page.locator("#sort")).to_have_value("second: bleu, lowest first")
    page.select_option("#sort", "line")
    page.select_option("#system", "second")
    page.fill("#search", "jehovah's said unto him 2")
    expect(page.locator("#count")).to_have_text("1 to 11 of 11")
    expect(top.locator("mark")).to_have_text("Jehovah’s said unto him 2")
    page.select_option("#sort", "bleu, lowest first")
    page.select_option("#set", index=1)
    expect(page.locator("#sort")).to_have_value("bleu, lowest first")

    page.goto("about:blank")
    page.go_back()
    expect(page.locator("#search")).to_have_value("jehovah's said unto him 2")
    expect(page.locator("#set")).to_have_value("1")
    expect(page.locator("#count")).to_have_text("1 to 1 of 1")


def test_several_seeds_and_a_search_while_it_runs(tmp_path, visit):
    during, report = [], tmp_path / "search/report.html"

    @stylekit.trackers.register("peek")
    class Peek(stylekit.Tracker):
        def log(self, step, values):
            during.append(report.read_text() if report.exists() else "")

    try:
        options = {"space": {"model.hidden": [8, 12]}, "in_process": True}
        settings = {
            "trackers.peek": True,
            "tune.algorithm": "grid",
            "train.directions": ["new-old"],
        }
        best = stylekit.tune(TOY, "search", overrides=settings, **options)
    finally:
        stylekit.trackers.forget(__name__)
    assert "had not ended" in during[2]
    page = visit(report)
    expect(page.locator("body")).not_to_contain_text(re.compile("not ended|leads|leader"))
    expect(page.locator(".scores tr")).to_have_count(3)
    assert page.get_by_alt_text("Chart of bleu").evaluate("image => image.naturalWidth")

    succeeds("run", TOY, "--seeds=1,2", "--out=seeds", *sets("train.directions=['new-old']"))
    stylekit.compare(["seeds", best], direction="new-old").save_page("seeds.html")
    page = visit(tmp_path / "seeds.html")
    expect(page.locator(".scores tr").nth(1)).to_contain_text(
        re.compile(r"toy \(2 seeds\).* ± ", re.S)
    )
    expect(page.locator(".scores")).to_contain_text("toy-trial-")
    page.select_option("#system", "toy")
    for seed in (1, 2):
        result = stylekit.Result(f"seeds/toy/seed-{seed}")
        score = f"seed {seed}: {result.scores['new-old']['bleu']:.2f}"
        expect(page.locator(".scores")).to_contain_text(score)
        page.select_option("#seed", str(seed))
        outputs = page.locator(".label:text-is('output') + .text")
        expect(outputs).to_have_text(result.outputs("new-old")[:25])


def test_a_search_opens_with_its_winner_and_marks_the_other_trials(tmp_path, visit):
    space = {"model.hidden": {"choice": [8, 12, 16, 20]}}
    aim = {"objective": "bleu", "constraints": {"pinc": {"min": 5}}, "space": space}
    recipe = recipe_of({"extends": str(TOY), "tune": aim})
    tuning = Tuning(recipe, recipe.resolve())

    def trial(number, status, bleu, pinc, cause=""):
        scores = {"bleu": bleu, "pinc": pinc}
        point = {"model.hidden": 4 + 4 * number}
        return Trial(number, point, status, [(1.0, scores)], scores, cause=cause)

    trials = [trial(1, "done", 90, 1), trial(2, "done", 60, 9), trial(3, "pruned", 10, 1)]
    trials.append(trial(4, "failed", 0, 0, HOSTILE))
    store = TrialStore(tmp_path / "search.json", {}, "", trials)
    write_summary(tmp_path, tuning, store, SimpleNamespace(importances=lambda trials: {}))
    page = visit(tmp_path / "report.html")
    expect(page.locator("h1 + p")).to_have_text("Trial 2 won, with dev bleu 60.00, pinc 9.00.")
    expect(page.locator("#settings")).to_have_text("model.hidden = 12")
    statuses = page.locator(".scores td:nth-child(2)")
    expect(statuses).to_have_text(["done", "broke pinc", "pruned", "failed"])
    expect(page.locator("body")).to_contain_text(f"Trial 4 failed: {HOSTILE}")


def test_whole_words_lines_labels_and_the_dark_theme(tmp_path, visit):
    words = ["art", "heart", "артист", "арт", "艺术家", "arts"] * 5
    ends = [f"{word} so very good {n}" for n, word in enumerate(words)]
    rows = [f"thou {end},you {end},{'ab'[n % 2]}" for n, end in enumerate(ends)]
    write("all.csv", "\n".join(["old,new,kind", *rows]))
    write("train.csv", "old,new,kind\n" + "".join(f"thou go {n},you go {n},a\n" for n in range(20)))
    dataset = {"name": "table", "train": "train.csv", "test": "all.csv", "columns": ["old", "new"]}
    recipe = {"dataset": dataset, "system": "lexicon", "metrics": {"bleu": {}, "chrf": {}}}
    rules = stylekit.run(recipe | {"train": {"directions": ["old-new"]}}, "rules")
    task = [[row[key] for row in rules.sentences()] for key in ("source", "source", "references")]
    copier = stylekit.score(*task, ["bleu", "chrf"])
    names = [f"mine,model.hidden={size},train.a_very_long_key_indeed=0.001" for size in (8, 12)]
    stylekit.compare(dict(zip(names, (rules, copier), strict=True)), by="kind").save_page("by.html")
    page = visit(tmp_path / "by.html")
    expect(page.locator(".winner").first).to_contain_text("significantly ahead of every other")
    expect(page.locator(".leads").first).to_contain_text("clearly best")
    labels = [f"hidden={size}, a_very_long_key_indeed=0.001" for size in (8, 12)]
    expect(page.locator("#system option")).to_have_text(["every system", *labels])
    weights = ["a,losses.b.weight=1,losses.c.weight=2", "d,losses.b.weight=3,losses.c.weight=2"]
    assert short_names(weights) == ["a, b.weight=1, c.weight=2", "d, b.weight=3, c.weight=2"]
    chart = page.get_by_alt_text("Chart of bleu").first.get_attribute("src").partition(",")[2]
    assert all(f"hidden={size},".encode() in base64.b64decode(chart) for size in (8, 12))

    page.select_option("#set", index=1)
    expect(page.locator(".sentence .label").first).to_have_text("2. source")
    for table, typed, anywhere, whole in [
        (1, "art", 10, 0),
        (1, "АРТ", 5, 5),
        (0, "art", 5, 5),
        (0, "арт", 5, 0),
        (0, "艺术", 5, 5),
    ]:
        page.select_option("#set", index=table)
        page.fill("#search", typed)
        for is_whole, count in ((False, anywhere), (True, whole)):
            page.set_checked("#whole", is_whole)
            expect(page.locator(".sentence")).to_have_count(count)

    page.set_viewport_size({"width": 320, "height": 800})
    name = page.locator(".scores tr:nth-child(2) th").first
    before = name.bounding_box()["x"]
    assert page.locator(".scroll").first.evaluate("box => (box.scrollLeft = 999, box.scrollLeft)")
    assert name.bounding_box()["x"] == before
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(20, 23, 28)")


def test_a_report_opens_with_all_its_directions_and_names_failures(tmp_path, visit):
    plugin = """
@stylekit.systems.register("one_way")
class OneWay(stylekit.System):
    def rewrite(self, texts, to):
        if to.name == "old":
            return [text.replace("you", "thou") for text in texts]
        return [stylekit.NoRewrite(text, "refused") for text in texts]
"""
    result = stylekit.run(toy_with(tmp_path, 'system = "one_way"', plugin))
    assert result.scores["new-old"]["bleu"] > result.copy_scores["new-old"]["bleu"]
    page = visit(tmp_path / result.folder / "report.html")
    expect(page.locator(".headline")).to_contain_text("does not beat copying")
    expect(page.locator(".headline")).to_contain_text("in all directions")
    expect(page.locator("#scores")).to_contain_text("Each is scored as an empty line.")
    expect(page.locator(".edits")).to_have_count(1)  # failures are not deletions
    page.select_option("#set", index=1)
    expect(page.locator(".sentence").first).to_contain_text(re.compile(r"no rewrite\s*refused"))

"""score, evaluate and compare, and several runs from one command."""

import csv
import io
import json
import unicodedata

import pytest
import sacrebleu
from helpers import FIXTURES, TOY, cli, refusal, sets, succeeds, toy_with, write

import stylekit
from stylekit.reporting.edits import commonest_edits, difference

SOURCES = [f"you saw the {n} good sons of the king" for n in range(30)]
REFERENCES = [line.replace("you", "thou").replace("good", "fair") for line in SOURCES]
HALF = [line.replace("you", "thou") for line in SOURCES]


@pytest.fixture
def files(tmp_path):
    texts = {"source": SOURCES, "reference": REFERENCES, "half": HALF, "short": HALF[:-1]}
    for name, lines in texts.items():
        write(tmp_path / name, "\n".join(lines))
    return ["score", "--source", "source", "--reference", "reference", "--output"]


def compared(*arguments):
    printed = succeeds("compare", *arguments, "--format", "csv").removeprefix("\ufeff")
    return list(csv.DictReader(io.StringIO(printed)))


def test_score_gives_sacrebleus_figure_and_signature(files, tmp_path):
    write(tmp_path / "half", "\ufeff" + "\r\n".join(HALF) + "\r\n\r\n")
    found = json.loads(succeeds(*files, "half", "--json", *sets("metrics.bleu.tokenize=none")))
    theirs = sacrebleu.BLEU(tokenize="none")
    assert found["bleu"]["score"] == pytest.approx(theirs.corpus_score(HALF, [REFERENCES]).score)
    assert found["bleu"]["copy"] == pytest.approx(theirs.corpus_score(SOURCES, [REFERENCES]).score)
    assert found["bleu"]["signature"] == str(theirs.get_signature())


def test_japanese_is_scored_by_characters_and_kept_apart_from_a_score_by_words():
    roles = ("source", "reference", "output")
    given = [f"--{role}={FIXTURES}/cases/japanese-bleu.{role}.txt" for role in roles]
    bleu = json.loads(succeeds("score", *given, "--metric=bleu", "--json", "--out=auto"))["bleu"]
    assert (bleu["score"], bleu["copy"]) == pytest.approx((78.73, 48.64), abs=0.01)
    by_words = sets("metrics.bleu.tokenize=13a")
    assert "no spaces" in cli("score", *given, "--metric=bleu", "--out=words", *by_words).stderr
    assert "not comparable" in succeeds("compare", "auto", "words")


@pytest.mark.parametrize("forms", [("NFC", "NFD"), ("NFD", "NFC")])
def test_accents_match_whether_composed_or_not(forms):
    output, reference = (unicodedata.normalize(form, "le café est fermé") for form in forms)
    result = stylekit.score(["c'est fini"], [output], [reference], ["chrf"])
    assert result.scores["source-output"]["chrf"] == 100


def test_mistakes_in_scoring(files):
    assert "source has 30 lines, and short has 29" in refusal(*files, "short")
    assert "Did you mean 'bleu'" in refusal(*files, "half", "--metric", "blue")
    assert "--dataset" in refusal(*files, "half", "--metric", "accuracy")
    assert "--reference" in refusal(*files[:3], "--output", "half", "--metric", "bleu")
    succeeds(*files, "half", "--out", "kept")
    assert "would replace" in refusal(*files, "half", "--out", "kept")


def test_a_system_that_does_not_beat_copying_is_told_so(files):
    assert "does not beat copying" in succeeds(*files, "source")
    assert "does not beat copying" not in succeeds(*files, "half")


def test_compare_tests_against_the_baseline(files):
    for output, name in [("half", "first"), ("half", "same"), ("reference", "best")]:
        succeeds(*files, output, "--metric", "bleu", "--out", name)
    p = {row["system"]: row["p"] for row in compared("same", "best", "--baseline", "first")}
    assert p == {"same": "1.0", "best": "0.001", "first": "", "copy": "0.001"}


def test_other_signatures_and_test_sets_are_kept_apart(files):
    succeeds(*files, "half", "--out", "usual")
    succeeds(*files, "half", "--out", "cased", *sets("metrics.bleu.tokenize=none"))
    succeeds(
        "score", "--source", "half", "--reference", "reference", "--output", "half", "--out", "b"
    )
    shown = succeeds("compare", "usual", "cased", "b", "--baseline", "usual")
    for expected in ("bleu (1)", "bleu (2)", "not comparable", "other test sets"):
        assert expected in shown
    rows = [row for row in compared("cased", "b", "--baseline", "usual") if row["metric"] == "bleu"]
    assert [row["p"] for row in rows if row["system"] == "cased"] == [""]
    assert [row["baseline"] for row in rows if row["system"] == "b"] == ["copy"]


def test_a_name_stays_text_in_every_format(files):
    name = r"=1+1 [red]a_b & 5% <i>|\x"
    succeeds(*files, "half", "--out", "odd", "--name", name)
    assert name in succeeds("compare", "odd")
    assert compared("odd")[0]["system"] == f"'{name}"
    assert r"=1+1 \[red\]a_b \& 5% \<i\>\|\\x" in succeeds("compare", "odd", "--format", "markdown")
    latex = r"=1+1 {[}red]a\_b \& 5\% \textless{}i\textgreater{}\textbar{}\textbackslash{}x"
    assert latex in succeeds("compare", "odd", "--format", "latex")


@pytest.mark.slow
def test_seeds_and_varied_values_make_systems(tmp_path):
    command = ["run", TOY, "--seeds", "1,2", "--vary", "model.hidden=8,12", "--out", "all"]
    assert "(2 seeds)" in succeeds(*command)
    runs = [stylekit.Result(f"all/toy,model.hidden=8/seed-{seed}") for seed in (1, 2)]
    first, second = (run.scores["new-old"]["pinc"] for run in runs)
    row = next(row for row in compared("all/toy,model.hidden=8") if row["metric"] == "pinc")
    assert float(row["score"]) == pytest.approx((first + second) / 2, abs=1e-3)
    assert float(row["spread"]) == pytest.approx(abs(first - second) / 2**0.5, abs=1e-3)
    assert "already holds a run" in refusal(*command)
    assert "needs several systems" in refusal("run", TOY, "--baseline", "toy")
    against = succeeds(*command, "--resume", "--baseline", "12")
    assert "paired test against toy,model.hidden=12" in against
    assert "holds a single run" in refusal(*command[:-1], runs[0].folder)
    write(tmp_path / "all/unfinished/manifest.json", '{"format": 1}')
    assert "Left out" in cli("compare", "all").stderr
    assert cli(*command, "--resume").stderr.count("finished already") == 4


def test_a_tables_rows_columns_and_direction_are_chosen(trained):
    chosen = "--name=toy=Ours", "--metric=pinc", "--metric=bleu=BLEU", "--direction=old-new"
    latex = succeeds("compare", trained, "--format=latex", *chosen)
    assert latex.count(r"\begin{table}") == 1
    assert r"system & pinc & BLEU $\uparrow$ \\" in latex
    assert "\nOurs & " in latex
    assert "Did you mean 'bleu'" in refusal("compare", trained, "--metric=blue")
    assert "Did you mean 'toy'" in refusal("compare", trained, "--name=toys=Ours")


def test_each_table_names_its_own_baseline(trained):
    stylekit.score(["a b"], ["a c"], ["a c"], name="apart", out="apart")
    lines = succeeds("compare", trained, "--baseline=apart").splitlines()
    assert [line.split()[-1] for line in lines if "paired test against" in line] == [
        "copy.",
        "copy.",
        "apart.",
        "copy.",
    ]


def test_one_failed_run_does_not_stop_the_others(tmp_path):
    plugin = """
@stylekit.losses.register("cliff")
class Cliff(stylekit.Loss):
    def forward(self, step):
        return step.encoded.content.mean() / 0
"""
    assert "1 of 2 runs failed" in refusal("run", toy_with(tmp_path, "[losses.cliff]", plugin), TOY)
    assert stylekit.Result("runs/toy/seed-1").scores


def test_evaluate_repeats_a_run_and_takes_other_metrics_and_data(trained, tmp_path):
    assert "--trust-plugins" in refusal("evaluate", trained, "--out", "refused")
    succeeds("evaluate", trained, "--trust-plugins", "--out", "again", *sets("metrics.chrf=true"))
    scores = stylekit.Result("again").scores["new-old"]
    assert scores.pop("chrf") > 90
    assert scores == stylekit.Result(trained).scores["new-old"]

    write(tmp_path / "a.csv", "new,old\nyou gave bread.,thou gave bread.\n")
    toml = (
        "[dataset]\nname='table'\ntrain='a.csv'\ndev='a.csv'\ntest='a.csv'\ncolumns=['new','old']"
    )
    succeeds("evaluate", trained, "--dataset", write(tmp_path / "a.toml", toml), "--out", "other")
    assert stylekit.Result("other").outputs("new-old") == ["thou gave bread."]


def test_evaluate_takes_the_users_metric_over_the_built_in_that_the_run_had(trained, tmp_path):
    plugin = """import stylekit
@stylekit.metrics.register("pinc")
class Seven(stylekit.metrics.get("pinc")):
    def pinc(self, rewrite, source):
        return 7.0
"""
    write(tmp_path / "seven.py", plugin)
    succeeds("evaluate", trained, "--trust-plugins", *sets("plugins=['seven.py']"), "--out", "own")
    assert stylekit.Result("own").scores["all"]["pinc"] == 7


def test_a_runs_files_scored_from_outside_join_its_table(trained):
    stem = trained / "outputs/test.new-old"
    files = [f"--source={stem}.source.txt", f"--reference={stem}.reference0.txt"]
    succeeds(
        "score",
        *files,
        f"--output={stem}.txt",
        "--out=outside",
        *sets("metrics.bleu.tokenize=none"),
    )
    rows = compared("outside", "--baseline", trained)
    assert [r["p"] for r in rows if (r["system"], r["metric"]) == ("outside", "bleu")] == ["1.0"]


def test_every_edit_of_a_perfect_output_is_agreed():
    source, output = "ye shall know that I love you", "you shall know that I love thee"
    task = stylekit.Task(stylekit.Direction("a", "b"), [source], [[output]])
    assert commonest_edits(task, [difference(source, output)]) == [
        ("ye", "you", 1, 1),
        ("you", "thee", 1, 1),
    ]

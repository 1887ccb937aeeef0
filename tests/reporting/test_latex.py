"""Tables for a paper."""

import shutil
import subprocess
from pathlib import Path

import pytest
from helpers import refusal, succeeds, write

import stylekit

ODD_NAME = r"""*[a]_b&5% <i>|\x "q" ~^#${}-- λ≥2"""


def scored(corpus, right, name, out=None):
    """A result in which the first `right` of 20 sentences are rewritten as their references."""
    sources = [f"hey send me the {corpus} number {n} now" for n in range(20)]
    references = [source.replace("hey", "please") for source in sources]
    outputs = references[:right] + sources[right:]
    return stylekit.score(sources, outputs, references, ["bleu", "chrf"], name=name, out=out)


@pytest.fixture
def comparison():
    results = {
        "Ours": [scored("report", 20, "a"), scored("letter", 10, "b")],
        "Theirs": [scored("report", 2, "c"), scored("letter", 10, "d")],
        ODD_NAME: scored("report", 1, "e"),
    }
    return stylekit.compare(results, baseline="Theirs", metrics=["bleu=BLEU", "chrf"])


def rows_of(table):
    body = table.split(r"\midrule")[1].split(r"\bottomrule")[0]
    return [line.removesuffix(r" \\").split(" & ") for line in body.strip().splitlines()]


def test_one_table_spans_the_test_sets(comparison):
    table = comparison.latex(groups=["Reports", "Letters"], digits=1, intervals=False, label="t:a")
    assert table.count(r"\begin{table") == 1
    assert r" & \multicolumn{2}{c}{Reports} & \multicolumn{2}{c}{Letters} \\" in table
    assert r"\label{t:a}" in table
    ours, theirs, odd, copy = rows_of(table)
    assert ours[:2] == ["Ours", r"$\mathbf{100.0}^{*}$"]
    assert ours[3:] == theirs[3:]
    assert r"\mathbf" in theirs[3]
    assert "tie exactly" in table
    assert odd[-2:] == ["n/a", "n/a"]
    assert copy[3].endswith(r"^{\dagger}$")  # Theirs is the baseline of both test sets
    assert "Brackets" not in table

    text = repr(comparison)
    assert "Ours has the best BLEU (100.00), and is significantly ahead of every other" in text
    assert "Ours and Theirs tie exactly for the best BLEU" in text
    assert text.count("tied for best") == 4


def test_the_command_takes_the_layout():
    for corpus in ("report", "letter"):
        scored(corpus, 20, "mine", out=f"all/{corpus}")
    flags = "--format=latex", "--name=mine=Ours", "--digits=0", r"--caption=As \cite{x}."
    table = succeeds("compare", "all", *flags, "--span")
    assert [row[0] for row in rows_of(table)] == ["Ours", "copy"]
    assert r"$100^{*}$ {\scriptsize $[100, 100]$}" in table
    assert r"\caption{As \cite{x}.}" in table
    assert r"\label{t-2}" in succeeds("compare", "all", *flags, "--label=t")
    assert "for each of these" in refusal("compare", "all", *flags, "--group=Only")
    assert "from 0 to 6" in refusal("compare", "all", *flags, "--digits=-1")
    assert "only with --format latex" in refusal("compare", "all", "--digits=0")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not on the PATH")
def test_latex_compiles_it(comparison):
    tables = comparison.latex(span=True, label="tab:all", caption="95% sure", digits=6)
    tables += comparison.latex(intervals=False)
    start = r"\documentclass{article}\usepackage{booktabs,graphicx}"
    start += r"\begin{document}See \ref{tab:all}."
    write("paper.tex", f"{start}\n{tables}\n\\end{{document}}\n")
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "-no-shell-escape", "paper"],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout
    assert "Overfull" not in done.stdout
    assert r"\newlabel{tab:all}{{1}" in Path("paper.aux").read_text()

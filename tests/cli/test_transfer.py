import subprocess

import pytest
from helpers import COMMAND, TOY, cli, refusal, sets, succeeds

import stylekit
from stylekit.data.text import MAX_LINE


def transfer(run, text, *options):
    result = cli("transfer", run, "--to", "old", *options, stdin=text)
    assert result.exit_code == 0, result.stderr
    return result.stdout_bytes.decode()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", ""),
        ("you gave bread.", "thou gave bread.\n"),
        (
            "\ufeffyou gave bread.\r\n\r\n \nthe king has.\n",
            "thou gave bread.\n\n \nthe king hath.\n",
        ),
        ("  you gave bread.\t\n", "  thou gave bread.\t\n"),
        ("you saw Zaphnath and Иван.\n", "thou saw Zaphnath and Иван.\n"),
        ("子曰：學而時習之。\n😀\n<unk>\n[red]\n", "子曰：學而時習之。\n😀\n<unk>\n[red]\n"),
    ],
)
def test_lines(trained, text, expected):
    assert transfer(trained, text) == expected


@pytest.mark.parametrize(
    "token", ["[red]", "<unk>", "3.5", "10:30", "https://example.org/a?b=c", "a@b.org", "漢", "?!"]
)
@pytest.mark.parametrize("weak", [False, True], ids=["trained", "untrained"])
def test_what_the_model_cannot_know_passes_through_a_sentence(trained, untrained, token, weak):
    assert token in transfer(untrained if weak else trained, f"you gave {token} to the king.")


@pytest.fixture(scope="module")
def untrained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("untrained")
    return stylekit.run(TOY, folder, overrides={"tagger": "lexicon", "model.copy": False}).folder


def test_only_a_line_feed_ends_a_line(trained):
    assert transfer(trained, "a\rson\x0bthe\x0cking\x85and\u2028you.\n").count("\n") == 1


def test_a_long_line_is_rewritten_whole(trained):
    line = " ".join(["the king has good bread.", "you gave a son water."] * 10)
    assert transfer(trained, line) == line.replace("has", "hath").replace("you", "thou") + "\n"


@pytest.mark.parametrize(
    ("bad", "expected"),
    [(b"a" * (MAX_LINE + 1), "limit of 100,000"), (b"caf\xe9 son", "--encoding")],
    ids=["long", "bytes"],
)
def test_a_bad_line_is_refused_by_number_after_those_before_it(trained, bad, expected):
    result = cli("transfer", trained, "--to", "old", stdin=b"you gave bread.\n" + bad + b"\n")
    assert (result.exit_code, result.stdout) == (1, "thou gave bread.\n")
    assert "line 2" in result.stderr
    assert expected in result.stderr


def test_another_encoding(trained):
    text = "you saw José.\n".encode("utf-16")
    assert transfer(trained, text, "--encoding", "utf-16") == "thou saw José.\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    "search", [("--beam", 1), ("--beam", 4), sets("search.sample=true", "search.temperature=3")]
)
def test_the_batch_size_changes_nothing(trained, search):
    text = (trained / "outputs/test.new-old.source.txt").read_text()
    assert len({transfer(trained, text, *search, "--batch-size", n) for n in (1, 7, 64)}) == 1


@pytest.mark.slow
def test_each_line_is_answered_before_the_next_is_read(trained):
    command = [*COMMAND, "transfer", trained, "--to", "old"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as running:
        for _ in range(2):
            running.stdin.write(b"you gave bread.\n")
            running.stdin.flush()
            assert running.stdout.readline() == b"thou gave bread.\n"


def test_a_file_gives_the_runs_own_outputs_as_python_does(trained):
    sources = trained / "outputs/test.old-new.source.txt"
    expected = stylekit.Result(trained).outputs("old-new")
    assert succeeds("transfer", trained, sources, "--to", "new").splitlines() == expected
    assert stylekit.load(trained).transfer(sources.read_text().splitlines(), to="new") == expected


def test_mistakes(trained):
    assert "Did you mean 'old'" in refusal("transfer", trained, "--to", "odl")
    assert "not a run folder" in refusal("transfer", "nowhere", "--to", "old")
    assert "'gpu'" in refusal("transfer", trained, "--to", "old", "--device", "gpu")
    for setting in ("model.hidden=8", "tagger.name=lexicon", "train.max_steps=1"):
        assert "can change only" in refusal("transfer", trained, "--to", "old", *sets(setting))
    assert "Did you mean 'beam'" in refusal(
        "transfer", trained, "--to", "old", *sets("search.bem=2")
    )
    with pytest.raises(stylekit.StylekitError, match="list of sentences"):
        stylekit.load(trained).transfer("you gave bread.", to="old")

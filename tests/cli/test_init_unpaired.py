"""`stylekit init` for text with no pairs: demonstrations, a teacher and a student."""

import csv
import http.server
import json
import re
import shlex
import threading
import tomllib
from pathlib import Path

import pytest
import torch
import transformers
from helpers import refusal, succeeds, write
from tiny_models import BART, SMOL

import stylekit
from stylekit.api.recipes import with_data
from stylekit.experiments.checks import check_config
from stylekit.init import distillation
from stylekit.recipe.recipe import read_recipe

THINGS = ["soup", "waiter", "room", "coffee", "music", "price", "table", "bread"]
TIMES = ["today", "last night", "on our first visit", "again", "at lunch", "all of this week"]
BAD = [f"the {thing} was awful {time}" for thing in THINGS for time in TIMES]
GOOD = [f"{time} we found the {thing} great" for time in TIMES for thing in THINGS]
SHOWN = [(f"my {thing} is awful", f"my {thing} is great") for thing in ("car", "tea", "bed", "hat")]
FILES = ["--from", "bad.txt", "--to", "good.txt"]
QUICK = {
    "system.size": 4,
    "system.student.train.max_steps": 1,
    "system.student.train.dev_size": 1,
    "system.student.search.max_length_ratio": 0.1,
}


@pytest.fixture(autouse=True)
def _files(monkeypatch):
    monkeypatch.setattr(distillation, "gpu_gigabytes", lambda device: 0)
    write("bad.txt", "\n".join(BAD))
    write("good.txt", "\n".join(GOOD))
    shown()


def shown(rows=SHOWN, header=("negative", "positive"), name="shown.csv"):
    with Path(name).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows] if header else rows)
    return ["--demonstrations", name]


def written(name):
    return tomllib.loads(Path(name).read_text(encoding="utf-8"))


def corpus_of(recipe):
    return read_recipe(recipe).only("dataset").resolve().load_corpus()


@pytest.fixture
def server():
    """A chat server that swaps "awful" for "great". It keeps the requests."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            mock.requests.append(body | {"key": self.headers["Authorization"]})
            source = body["messages"][-1]["content"].splitlines()[-1]
            text = f"<rewrite>{source.replace('awful', 'great')}</rewrite>"
            answer = {"choices": [{"message": {"content": text}, "finish_reason": "stop"}]}
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

        def log_message(self, *_): ...

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as mock:
        mock.url, mock.requests = f"http://127.0.0.1:{mock.server_port}/v1", []
        threading.Thread(target=mock.serve_forever, args=[0.01], daemon=True).start()
        yield mock
        mock.shutdown()


def test_with_no_demonstrations_it_writes_a_table_to_fill_in_and_the_next_command():
    write("my notes.txt", "\n".join(f"=HYPERLINK(1) {line}" for line in BAD))
    said = succeeds("init", "--from", "my notes.txt", "--no-pairs", "--out", "sub/mine.toml")
    assert "Your data has no pairs" in said
    assert not Path("sub/mine.toml").exists()
    blank = Path("sub/mine-demonstrations.csv")
    header, *rows = csv.reader(blank.read_text("utf-8-sig").splitlines())
    assert header == ["my notes", "target"]
    assert all(source.startswith("HYPERLINK") and not rewrite for source, rewrite in rows)
    assert len({source.split()[2] for source, _ in rows}) == 6  # each about another thing

    again = shlex.split(said.partition("Next: stylekit ")[2])
    assert "is not filled in yet" in refusal(*again)
    shown([(source, source.replace("awful", "great")) for source, _ in rows], header, blank)
    filled = blank.read_bytes()
    assert "is left as it is" in succeeds("init", "--from=my notes.txt", "--out=sub/mine.toml")
    assert blank.read_bytes() == filled
    assert "asked for text that is 'target'" in succeeds(*again)
    assert written("sub/mine.toml")["system"]["teacher"] == {"demonstrations": blank.name}


def test_text_in_the_target_style_adds_a_judge_and_a_filter():
    succeeds("init", "--from=bad.txt", *shown())
    succeeds("init", *FILES, *shown())
    alone, both = written("bad.toml"), written("good.toml")
    assert (alone["extends"], both["extends"]) == ("systems/distil", "systems/distil_two_styles")
    assert alone["dataset"]["files"] == {"negative": "bad.txt", "positive": []}
    assert alone["train"]["directions"] == ["negative-positive"]
    assert both["metrics"].keys() - alone["metrics"].keys() == {"accuracy"}


@pytest.mark.parametrize(
    ("header", "meaning"),
    [(("Negative", "Positive"), {"opinion_may_change": True}), (("toxic", "neutral"), True)],
)
def test_meaning_lets_the_opinion_change_only_between_sentiments(header, meaning):
    succeeds("init", "--from=bad.txt", *shown(header=header))
    assert written("bad.toml")["metrics"]["meaning"] == meaning


def test_a_rewrite_that_is_in_the_text_by_chance_does_not_turn_the_table_round():
    write("bad.txt", "\n".join([*BAD, "thank you"]))
    succeeds("init", "--from=bad.txt", *shown([*SHOWN, ("thx", "Thank you.")]))
    assert "thank you" in corpus_of("bad.toml").texts("train", "negative")


def test_the_table_that_init_writes_is_taken_back_whatever_the_columns_heading():
    question = "What did you think of your visit to us?"
    shown([(line,) for line in BAD], [question], "survey.csv")
    blank = stylekit.init_recipe("survey.csv", source=question).demonstrations
    (source, _), *_ = csv.reader(blank.read_text("utf-8-sig").splitlines())
    shown(header=(source, "polite"), name=blank)
    made = stylekit.init_recipe("survey.csv", source=question, demonstrations=blank)
    assert corpus_of(made.recipe).styles == [question.removesuffix("?"), "polite"]


@pytest.mark.parametrize("number", ["{}", "{}.0", "ex-{}", "{})"])
def test_a_column_of_row_numbers_is_no_style(number):
    rows = [(number.format(row), *pair) for row, pair in enumerate(SHOWN)]
    succeeds("init", "--from=bad.txt", *shown(rows, ("id", "blunt", "kind")))
    assert corpus_of("bad.toml").styles == ["blunt", "kind"]


def test_a_table_with_only_a_few_rewrites_is_sent_to_its_sources_alone():
    shown([*SHOWN, *((line, "") for line in BAD)], name="notes.csv")
    command = ["init", "notes.csv", "--from=negative"]
    assert "give no --to" in refusal(*command, "--to=positive", *shown())
    assert "the test set has only 1" in succeeds(*command, "--to=positive", "--out=pairs.toml")
    assert "5 for testing" in succeeds(*command, *shown())


def test_the_students_time_is_near_that_which_was_measured(monkeypatch):
    """At 70 GFLOP a second in fp32, a step took 5.6 seconds. A few pairs get 200 steps."""
    monkeypatch.setattr("stylekit.init.minutes._speed", lambda dtype, device: 70)
    monkeypatch.setattr("stylekit.init.minutes.choose_precision", lambda *_: "fp32")
    reviews = [f"the soup at table {n} was cold and thin ." for n in range(700)]
    write(Path("sour.txt"), "\n".join(reviews))
    said = succeeds("init", "--from=sour.txt", "--language=en", *shown())
    minutes = int(re.search(r"the student take about (\d+) minutes", said)[1])
    assert minutes == pytest.approx(200 * 5.6 / 60, rel=0.3)


def test_sentences_of_the_demonstrations_stay_out_of_dev_and_test_when_they_are_mended():
    succeeds("init", "--from=bad.txt", *shown())
    before = corpus_of("bad.toml")
    held_out = before.texts("dev", "negative") + before.texts("test", "negative")
    shown([(source, "all was well") for source in held_out])
    assert set(held_out) < set(corpus_of("bad.toml").texts("train", "negative"))


@pytest.mark.parametrize(
    ("columns", "with_targets"),
    [
        ({"text": "text", "style": "stars", "source": "1", "to": "5"}, True),
        ({"text": "text", "style": "stars", "source": "1"}, False),
        ({"source": "text"}, False),
    ],
)
def test_a_table_with_no_pairs_from_python(columns, with_targets):
    rows = [*((text, 1) for text in BAD), *((text, 5) for text in GOOD)]
    shown(rows, ("text", "stars"), "reviews.csv")
    blank = stylekit.init_recipe("reviews.csv", **columns)
    assert (blank.recipe, blank.demonstrations) == (None, Path("reviews-demonstrations.csv"))
    made = stylekit.init_recipe("reviews.csv", **columns, demonstrations="shown.csv")
    corpus = corpus_of(made.recipe)
    assert corpus.styles == ["negative", "positive"]
    assert bool(corpus.texts("train", "positive")) == with_targets
    assert set(corpus.texts("train", "positive")) <= set(GOOD)


@pytest.mark.parametrize(
    ("rows", "header", "files", "expected"),
    [
        (SHOWN, ("good", "bad"), FILES, "are the wrong way round"),
        ([row[::-1] for row in SHOWN], ("no", "yes"), FILES, "seem to be the wrong way round"),
        ([("fine", line) for line in BAD[:2]], ("no", "yes"), FILES[:2], "the wrong way round"),
        ([*SHOWN, ("ugh", "")], ("no", "yes"), FILES, "line 6: Only 'no' is filled in"),
        ([("Go away.", "Please leave."), *SHOWN], None, FILES, "Put a row of headings above"),
        ([("same", "same")], ("no", "yes"), FILES, "the same as its sentence"),
        (SHOWN, ("text", "Text"), FILES, "two different styles"),
        ([("one",)], ("no",), FILES, "needs two columns"),
        (SHOWN, ("no", "yes"), [*FILES[:2], "--both-ways"], "give --to"),
        (SHOWN, ("no", "yes"), ["--from=shown.csv"], "seems to be a table"),
        (SHOWN, ("no", "yes"), [*FILES, "--teacher=localhost:8080"], "starts with http://"),
        (SHOWN, ("no", "yes"), [*FILES, "--teacher-model=x"], "are for a server"),
        (SHOWN, ("no", "yes"), [*FILES, "--teacher=http://me:secret@127.0.0.1"], "no password"),
    ],
)
def test_what_cannot_teach_is_refused_and_nothing_is_written(rows, header, files, expected):
    message = refusal("init", *files, *shown(rows, header))
    assert expected in message
    assert "secret" not in message
    assert not list(Path().glob("*.toml"))


@pytest.mark.slow
def test_a_server_teaches_a_student_that_is_exported(server, tiny, monkeypatch):
    monkeypatch.setenv("MY_KEY", "a-made-up-key")
    teacher = ["--teacher", server.url, "--teacher-model=large", "--api-key-env=MY_KEY"]
    succeeds("init", "--from=bad.txt", *shown(), *teacher, "--out=mine.toml")
    assert not server.requests
    overrides = QUICK | {"system.student.model.base": str(tiny(BART)), "test_sample": 1}
    overrides |= {"metrics.meaning": False, "metrics.grammar": False, "metrics.similarity": True}
    result = stylekit.run("mine.toml", overrides=overrides)
    assert result.training["statistics"]["kept"] > 0
    request = server.requests[0]
    assert (request["model"], request["key"]) == ("large", "Bearer a-made-up-key")
    assert "positive" in request["messages"][-1]["content"]
    assert all(text in str(request["messages"]) for pair in SHOWN for text in pair)
    succeeds("export", "runs/mine", "--to=positive", "--out=shared")
    assert transformers.AutoConfig.from_pretrained("shared").model_type == "bart"


@pytest.mark.parametrize(
    ("line", "gigabytes", "teacher", "student"),
    [
        ("the soup was cold again, number", 8, None, None),
        ("the soup was cold again, number", 24, "Qwen/Qwen3-4B-Instruct-2507", None),
        ("суп опять был холодный, номер", 0, "Qwen/Qwen2.5-1.5B-Instruct", "mt0-base"),
        ("汤又是凉的，我们不会再来了", 0, "Qwen/Qwen2.5-1.5B-Instruct", "Qwen2.5-0.5B"),
    ],
)
def test_the_models_suit_the_language_and_the_gpu(line, gigabytes, teacher, student, monkeypatch):
    monkeypatch.setattr(distillation, "gpu_gigabytes", lambda device: gigabytes)
    write("bad.txt", "\n".join(f"{line} {n}" for n in range(40)))
    succeeds("init", "--from=bad.txt", *shown())
    system = written("bad.toml")["system"]
    assert system["teacher"].get("base") == teacher
    assert student in str(system["student"]) if student else "student" not in system


@pytest.mark.slow
def test_a_folder_teaches_from_wherever_the_recipe_is(tiny):
    Path("model").symlink_to(tiny(SMOL))
    succeeds("init", *FILES, *shown(), "--teacher=model", "--out=sub/mine.toml")
    config = read_recipe("sub/mine.toml", [f"system.student.model.base={tiny(BART)}"]).resolve()
    check_config(config)
    assert config.get("system.teacher.base") == str(tiny(SMOL).resolve())


def tiny_mt5(text):
    pieces = [(piece, 0.0) for piece in ("<pad>", "</s>", "<unk>", "▁", *sorted(set(text) - {" "}))]
    transformers.T5Tokenizer(vocab=pieces, extra_ids=0).save_pretrained("student")
    sizes = {"d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 1, "num_decoder_layers": 1}
    network = transformers.MT5ForConditionalGeneration(
        transformers.MT5Config(vocab_size=len(pieces), **sizes)
    )
    network.lm_head.weight = torch.nn.Parameter(torch.randn_like(network.lm_head.weight))
    network.save_pretrained("student")
    return QUICK | {"system.student.model.base": "student"}


def tiny_qwen(tiny):
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny(SMOL))  # of bytes, as Qwen's is
    tokenizer.save_pretrained("student")
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
    sizes |= {"num_attention_heads": 2, "num_key_value_heads": 2, "vocab_size": len(tokenizer)}
    transformers.Qwen2ForCausalLM(transformers.Qwen2Config(**sizes)).save_pretrained("student")
    student = {"base": "student", "steps": 1, "max_tokens": 1, "batch_size": 1}
    return {"system.size": 4} | {f"system.student.{key}": value for key, value in student.items()}


@pytest.mark.slow
@pytest.mark.parametrize(
    "line", ["суп опять был холодный, awful", "汤又是凉的，我们不会再来 awful"]
)
def test_the_students_for_other_languages_learn(line, server, tiny):
    write("bad.txt", "\n".join(f"{line} {n}" for n in range(10)))
    succeeds("init", "--from=bad.txt", *shown(), "--teacher", server.url)
    is_chat = written("bad.toml")["system"]["student"].get("name") == "chat"
    assert is_chat == line.startswith("汤")
    overrides = tiny_qwen(tiny) if is_chat else tiny_mt5(f"{line} great 0123456789")
    overrides["metrics.similarity.model"] = "sentence-transformers/all-MiniLM-L6-v2"
    assert stylekit.run("bad.toml", overrides=overrides).training["statistics"]["kept"] > 0
    assert list(Path("runs/bad/system/student").rglob("*.safetensors"))


def test_python_data_may_have_a_style_with_no_text():
    recipe = with_data(read_recipe("systems/lexicon"), {"bad": BAD, "good": []}, Path("run"))
    corpus = recipe.resolve().load_corpus()
    assert corpus.directions == [("bad", "good")]
    splits = (corpus.texts(split, "bad") for split in ("train", "dev", "test"))
    assert sorted(text for split in splits for text in split) == sorted(BAD)

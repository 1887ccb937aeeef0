"""Stanza and NLTK are tested for real, on tiny models trained here."""

import http.server
import json
import threading

import pytest
from forking import forked, python
from helpers import TOY, refusal, sets, succeeds, toy_with, write

import stylekit
from stylekit_plugins.taggers.lexicon import LexiconTagger

TAGS = {"the": "DET", "a": "DET", "king": "NOUN", "son": "NOUN", "saw": "VERB", "gave": "VERB"}
TEXT = [
    [first, subject, verb, second, thing]
    for first, second in (("the", "a"), ("a", "the"))
    for subject, thing in (("king", "son"), ("son", "king"))
    for verb in ("saw", "gave")
] * 8


def tags_of(run):
    return set(json.loads((run / "vocabularies" / "tags.json").read_text()))


def test_lexicon():
    assert LexiconTagger().tag([["The", "king", "spoke", "."]]) == [["DT", "NN", "VBD", "."]]


def test_lexicon_gives_what_textblobs_public_parser_gives():
    from textblob.en import parser

    words = "Spake Zaphnath unwillingly of 3.5 blorking 漢 ( things".split()  # noqa: SIM905
    assert LexiconTagger().tag([words]) == [[tag for _, tag in parser.find_tags(words)]]


def test_nltk(tmp_path, monkeypatch):
    import nltk

    from stylekit_plugins.taggers.nltk import MODEL, NltkTagger

    monkeypatch.setattr(nltk.data, "path", [str(tmp_path)])
    message = refusal("run", TOY, *sets("tagger.name=nltk"))
    assert f"python -m nltk.downloader {MODEL}" in message

    tagger = nltk.tag.PerceptronTagger(load=False)
    tagger.train([[(word, TAGS[word]) for word in sentence] for sentence in TEXT])
    stored = {"weights": tagger.model.weights, "tagdict": tagger.tagdict}
    for name, value in {**stored, "classes": list(tagger.classes)}.items():
        write(tmp_path / "taggers" / MODEL / f"{MODEL}.{name}.json", json.dumps(value))
    assert NltkTagger().tag([["a", "son", "saw"]]) == [["DET", "NOUN", "VERB"]]
    stylekit.testing.check(NltkTagger)
    succeeds("run", TOY, *sets("tagger.name=nltk"), "--out", "run")
    assert tags_of(tmp_path / "run") == set(TAGS.values())


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:::stanza", "ignore:::torch")
def test_stanza(tmp_path):
    from stylekit_plugins.taggers.stanza import StanzaTagger

    rows = (
        "".join(
            f"{i}\t{word}\t{word}\t{TAGS[word]}\t{TAGS[word]}\tA=B\t{i - 1}\t"
            f"{'dep' if i > 1 else 'root'}\t_\t_\n"
            for i, word in enumerate(sentence, 1)
        )
        for sentence in TEXT
    )
    corpus, folder = write(tmp_path / "tiny.conllu", "\n".join(rows) + "\n"), tmp_path / "stanza"
    options = f"""--train_file {corpus} --eval_file {corpus} --lang en --shorthand en_tiny
        --save_dir {folder}/en/pos --save_name tiny.pt --no_pretrain --no_char --hidden_dim 32
        --word_emb_dim 32 --word_cutoff 1 --tag_emb_dim 8 --deep_biaff_hidden_dim 32
        --composite_deep_biaff_hidden_dim 8 --num_layers 1 --lr 0.02 --batch_size 16 --seed 1
        --max_steps 60 --eval_interval 60 --fix_eval_interval --no_second_optim --cpu"""
    trained = python("-m", "stanza.models.tagger", *options.split())
    assert trained.returncode == 0, trained.stderr
    english = {"lang_name": "English", "tokenize": {"tiny": {}}, "pos": {"tiny": {}}}
    english["packages"] = {"default": {"tokenize": "tiny", "pos": "tiny"}}
    write(folder / "resources.json", json.dumps({"en": english}))

    assert StanzaTagger(folder=folder).tag([TEXT[0]]) == [[TAGS[word] for word in TEXT[0]]]
    stylekit.testing.check(StanzaTagger, folder=folder)
    result = stylekit.run(TOY, overrides={"tagger.name": "stanza", "tagger.folder": "stanza"})
    assert tags_of(result.folder) == set(TAGS.values())
    assert stylekit.load(result.folder).transfer(["", "the king"], to="old")[0] == ""


@pytest.mark.slow
def test_stanza_says_how_to_get_a_model_that_it_cannot_fetch(tmp_path, monkeypatch):
    asked = []

    class Missing(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

    with http.server.HTTPServer(("127.0.0.1", 0), Missing) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("STANZA_RESOURCES_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("STANZA_RESOURCES_DIR", str(tmp_path / "stanza"))
        result = forked("prepare", TOY, *sets("tagger.name=stanza"))
        server.shutdown()
    assert asked
    assert result.returncode == 1
    assert "stanza.download('en'" in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.slow
def test_tags_are_cached_and_a_warm_cache_changes_no_result(tmp_path):
    from helpers import assert_same_run

    plugin = f"""
@stylekit.taggers.register("noisy")
class Noisy(stylekit.Tagger):
    def tag(self, sentences):
        torch.rand(5)
        with open({str(tmp_path / "calls")!r}, "a") as calls:
            calls.write("x" * len(sentences))
        return [[word[0] for word in sentence] for sentence in sentences]
"""
    recipe = toy_with(tmp_path, 'tagger = "noisy"', plugin)
    cold = stylekit.run(recipe, "cold")
    calls = (tmp_path / "calls").read_text()
    warm = stylekit.run(recipe, "warm")
    # Only the few sentences of the report's attention maps are tagged afresh.
    assert len((tmp_path / "calls").read_text()) - len(calls) < 100 < 1200 < len(calls)
    assert_same_run(cold.folder, warm.folder)

"""CTranslate2, fewer bits and drafting, through a run."""

import json
import shutil

import pytest
import torch
from helpers import TOY, config_of, network_of, refusal, sets, succeeds
from safetensors.torch import load_file, save_file
from tiny_models import BART, T5

import stylekit
from stylekit.hardware import has_native_bf16
from stylekit.neural.features import Featurizer
from stylekit.neural.training.preparation import encode_training_data
from stylekit.onednn import can_pack

QUICK = {"model": "seq2seq", "train.max_steps": 1, "train.dev_size": 1, "test_sample": 1}
QUICK |= {"search.beam": 1, "search.max_length_ratio": 0.1, "search.keep_unknown": False}
QUICK |= {"search.prune": False, "train.directions": ["new-old"]}
TEXTS = ["You gave the king bread.", "", "  you </s> said {so} 漢 ", "Zebras quiver"]
ENGINE = {"search.engine": "ctranslate2"}


@pytest.fixture(scope="module", params=[T5, BART])
def tuned(request, tiny, tmp_path_factory):
    overrides = QUICK | {"model.base": tiny(request.param)}
    run = stylekit.run(TOY, tmp_path_factory.mktemp("tuned"), overrides=overrides).folder
    weights = load_file(run / "model.safetensors")
    weights["styles"] = torch.randn_like(weights["styles"])  # so that losing it would show
    save_file(weights, run / "model.safetensors")
    listed = run / "vocabularies/shortlist.json"
    assert not listed.exists()  # the corpus is too small
    listed.write_text(json.dumps([*range(4, 40)]))
    return run


def test_ctranslate2_writes_what_our_search_does_and_keeps_to_its_shortlist(tuned, tmp_path):
    whole = stylekit.load(tuned, overrides={"search.shortlist": False})
    ours = whole.transfer(TEXTS, "old")
    assert whole.transfer(TEXTS, "old", engine="ctranslate2") == ours
    dialled = [whole.transfer(TEXTS, "old", strength=0.01, engine=e) for e in (None, "ctranslate2")]
    assert dialled[0] == dialled[1] != ours

    model = stylekit.load(tuned, overrides=ENGINE)
    tokenizer = model._run.system.features.tokenizer
    listed = json.loads((tuned / "vocabularies/shortlist.json").read_text())
    allowed = {*(tokenizer.vocabulary[word] for word in listed), *tokenizer.split(TEXTS[3])}

    def spelt_from_allowed(text):
        return not text or any(
            text.startswith(piece) and spelt_from_allowed(text[len(piece) :]) for piece in allowed
        )

    def kept_to(text):
        return spelt_from_allowed(text) or spelt_from_allowed(f" {text}")

    assert not kept_to(ours[3])
    assert kept_to(model.transfer(TEXTS[3:], "old")[0])
    (beam,) = model._run.system.with_decoding(beam=3).candidates(TEXTS[3:], stylekit.Style("old"))
    assert all(kept_to(each.text) for each in beam)
    assert [each.score for each in beam] == sorted({each.score for each in beam}, reverse=True)


@pytest.mark.parametrize("tuned", [BART], indirect=True)
def test_ctranslate2_scores_and_refuses_as_our_search_does(tuned):
    model = stylekit.load(tuned, overrides={"search.shortlist": False, "search.cut_lines": False})
    for engine in ("torch", "ctranslate2"):
        with pytest.raises(stylekit.StylekitError, match="reads at most 1024 pieces"):
            model.transfer(["word and thing " * 400], "old", engine=engine)
    ours, theirs = (
        model._run.system.with_decoding(beam=2, engine=engine).candidates(
            TEXTS[:1], stylekit.Style("old")
        )[0][0]
        for engine in ("torch", "ctranslate2")
    )
    assert theirs.score == pytest.approx(ours.score, rel=0.02)


@pytest.mark.parametrize(
    ("copies", "new", "listed"), [(1, 0, False), (9000, 0, True), (9000, 400, False)]
)
def test_only_a_corpus_that_seldom_adds_a_new_word_has_a_shortlist(copies, new, listed):
    pairs = [("you are here", "thou art here")] * copies
    pairs += [("you", f"thou w{n}") for n in range(new)]
    train = [stylekit.Example({"new": a, "old": b}) for a, b in pairs]
    corpus = stylekit.Corpus(["new", "old"], train, train[:1], train[:1])
    recipe = config_of(TOY, ["tokenizer.min_count=1"])
    features = Featurizer(network_of(recipe).tokenizer, network_of(recipe).tagger)
    encode_training_data(corpus, corpus.directions[:1], features, recipe.train)
    words = features.shortlist and {features.tokenizer.vocabulary[i] for i in features.shortlist}
    assert words == ({*features.tokenizer.split("thou art")} if listed else None)


@pytest.mark.parametrize("tuned", [T5], indirect=True)
def test_new_weights_are_converted_again_and_a_run_may_lack_its_shortlist(tuned):
    shutil.copytree(tuned, "run")
    before = stylekit.load(tuned, overrides={"search.shortlist": False} | ENGINE).transfer(
        TEXTS, "old"
    )
    weights = load_file("run/model.safetensors")
    save_file(weights | {"styles": -weights["styles"]}, "run/model.safetensors")
    (stylekit.Result("run").folder / "vocabularies/shortlist.json").unlink()
    model = stylekit.load("run")
    assert (
        model.transfer(TEXTS, "old", engine="ctranslate2") == model.transfer(TEXTS, "old") != before
    )


def test_what_an_engine_cannot_do_is_refused_before_training(trained, tiny, tmp_path):
    assert "only what `stylekit export` can write" in refusal(
        "transfer", trained, "--to", "old", "--engine", "ctranslate2", stdin="you said"
    )
    t5 = [
        "model=seq2seq",
        f"model.base={tiny(T5)}",
        "search.engine=ctranslate2",
        "train.device=cpu",
    ]
    for more, message in {
        "model.adjuster=film": "Its adjuster 'film' runs at every step",
        "search.precision=bf16": "search.precision: CTranslate2 has no bf16 on this cpu",
    }.items():
        assert message in refusal("run", TOY, *sets(*t5, more))
        assert not list(tmp_path.glob("runs/*/*.json"))


@pytest.mark.parametrize("precision", ["bf16", "int8"])
def test_fewer_bits_are_used_where_they_can_be_and_refused_elsewhere(trained, precision):
    command = ["transfer", trained, "--to", "old", "--device", "cpu"]
    text = "you gave the king bread .\n"
    if has_native_bf16(torch.device("cpu")) if precision == "bf16" else can_pack():
        assert succeeds(*command, "--precision", precision, stdin=text) == succeeds(
            *command, stdin=text
        )
    else:
        assert "search.precision" in refusal(*command, "--precision", precision, stdin=text)


def test_sentences_one_at_a_time_are_drafted_and_come_out_the_same(trained):
    sources = (trained / "outputs/test.new-old.source.txt").read_text().splitlines()
    texts = [" ".join(sources[i : i + 2]) for i in range(8)]
    found, steps = [], []
    for draft in (False, True):
        overrides = {"search.draft": draft, "search.cut_lines": False, "search.strength": 0.001}
        model, calls = stylekit.load(trained, overrides=overrides), []
        decoder = model._run.system.generator.model.decoder
        decoder.register_forward_hook(lambda *_, calls=calls: calls.append(1))
        found.append([model.transfer([text], "old", beam=1) for text in texts])
        steps.append(len(calls))
    assert found[0] == found[1]
    assert steps[1] < steps[0] / 2

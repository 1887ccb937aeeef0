"""CTranslate2, fewer bits and drafting, through a run."""

import shutil
from pathlib import Path

import pytest
import torch
from helpers import TOY, refusal, sets, succeeds
from safetensors.torch import load_file, save_file
from tiny_models import BART, T5

import stylekit
from stylekit.hardware import has_native_bf16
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
    return run


@pytest.fixture
def conversions(tmp_path, monkeypatch):
    """The folder of converted models, in a cache that starts empty."""
    monkeypatch.setenv("STYLEKIT_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache/ctranslate2"


def test_ctranslate2_writes_what_our_search_does(tuned):
    model = stylekit.load(tuned)
    ours = model.transfer(TEXTS, "old")
    assert model.transfer(TEXTS, "old", engine="ctranslate2") == ours
    dialled = [model.transfer(TEXTS, "old", strength=0.01, engine=e) for e in (None, "ctranslate2")]
    assert dialled[0] == dialled[1] != ours


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_ctranslate2s_beam_does_not_depend_on_the_batch(tuned, precision):
    overrides = ENGINE | {"search.max_length_ratio": 0.5, "search.cut_lines": False}
    system = stylekit.load(tuned, overrides=overrides)._run.system
    system = system.with_decoding(beam=3, precision=precision)
    texts = ["Zebras quiver", "You gave the king bread and water, and he gave you a good house."]
    together = system.candidates(texts, stylekit.Style("old"))
    for text, beam in zip(texts, together, strict=True):
        assert system.candidates([text], stylekit.Style("old")) == [beam]
        scores = [candidate.score for candidate in beam]
        assert scores == sorted(set(scores), reverse=True)


@pytest.mark.slow
@pytest.mark.parametrize("tuned", [BART], indirect=True)
def test_a_shortlisted_rewrite_takes_no_piece_from_its_batch(tuned, conversions, monkeypatch):
    monkeypatch.setattr("stylekit.neural.decoding.ctranslate.network.SHORTLIST", 0.001)
    overrides = ENGINE | {"search.allow_loops": True}
    model = stylekit.load(tuned, overrides=overrides)
    texts = ["Zebras quiver", "You gave the king bread.", "A good house"]
    alone = [model.transfer([text], "old", precision="int8")[0] for text in texts]
    # The pieces that the model likes best of all, which these sources then offer to the others.
    favourites = model.transfer(texts, "old")
    assert favourites != alone
    assert model.transfer([*texts, *favourites], "old", precision="int8")[:3] == alone
    whole = stylekit.load(tuned, overrides=overrides | {"search.shortlist": False})
    assert whole.transfer(texts, "old", precision="int8") != alone


@pytest.mark.parametrize("tuned", [BART], indirect=True)
def test_ctranslate2_scores_and_refuses_as_our_search_does(tuned):
    model = stylekit.load(tuned, overrides={"search.cut_lines": False})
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


@pytest.mark.parametrize("tuned", [T5], indirect=True)
def test_new_weights_are_converted_again(tuned):
    shutil.copytree(tuned, "run")
    before = stylekit.load(tuned, overrides=ENGINE).transfer(TEXTS, "old")
    weights = load_file("run/model.safetensors")
    save_file(weights | {"styles": -weights["styles"]}, "run/model.safetensors")
    model = stylekit.load("run")
    assert (
        model.transfer(TEXTS, "old", engine="ctranslate2") == model.transfer(TEXTS, "old") != before
    )


@pytest.mark.slow
@pytest.mark.parametrize("tuned", [T5], indirect=True)
def test_a_damaged_conversion_is_made_again_and_a_whole_one_is_kept(tuned, conversions):
    def rewrites():
        return stylekit.load(tuned, overrides=ENGINE).transfer(TEXTS, "old")

    expected = rewrites()
    (weights,) = conversions.glob("*/model.bin")
    written = weights.stat().st_mtime_ns
    assert rewrites() == expected
    assert weights.stat().st_mtime_ns == written
    weights.write_bytes(weights.read_bytes()[:5000])
    assert rewrites() == expected
    weights.with_name("generation.json").unlink()
    assert rewrites() == expected


def test_a_conversion_that_disagrees_with_the_model_is_refused(tuned, conversions, monkeypatch):
    seq2seq = stylekit.models.get("seq2seq")
    export = seq2seq.export

    def with_the_other_style(model, folder, style, prefix):
        export(model, folder, 1 - style, prefix)

    monkeypatch.setattr(seq2seq, "export", with_the_other_style)
    with pytest.raises(stylekit.StylekitError, match="disagrees with the model itself"):
        stylekit.load(tuned, overrides=ENGINE).transfer(TEXTS, "old")
    assert not list(conversions.glob("[!.]*"))


def test_a_missing_cublas_is_found_before_training(tiny, monkeypatch):
    def translate_batch(*_, **__):  # CTranslate2 opens cuBLAS only at its first product
        raise RuntimeError("Library libcublas.so.12 is not found or cannot be loaded")

    monkeypatch.setattr("ctranslate2.Translator.translate_batch", translate_batch)
    with pytest.raises(stylekit.StylekitError, match="Install nvidia-cublas-cu12"):
        stylekit.run(TOY, "run", overrides=QUICK | ENGINE | {"model.base": tiny(T5)})
    assert not Path("run/log.jsonl").exists()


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

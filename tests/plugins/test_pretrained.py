"""Real architectures and tokenizers from Hugging Face, most with tiny random weights."""

import json
import re
import shutil
from pathlib import Path

import pytest
import torch
import transformers
from helpers import (
    REVIEWS,
    TOY,
    config_of,
    network_of,
    refusal,
    sets,
    succeeds,
    training_data,
    write,
)
from hypothesis import example, given, settings
from hypothesis import strategies as st
from safetensors.torch import load_file
from tiny_models import BART, BERT, GPT2, ROBERTA, T5

import stylekit
from stylekit import Part
from stylekit.neural.features import Featurizer
from stylekit.neural.training.preparation import prepare_data
from stylekit.testing import check

QUICK = ["train.max_steps=2", "train.dev_size=2", "search.max_length_ratio=0.1", "search.beam=2"]
LIKELIHOOD = ["losses.content_alignment=false", "losses.style_alignment=false"]


@pytest.mark.parametrize("name", [T5, BART])
def test_a_shortlist_of_every_piece_gives_the_exact_loss(tiny, name):
    options = f"model.base={tiny(name)}", "model.dropout=0.0", "model.train_embeddings=false"
    model, encode = prepared(TOY, "model=seq2seq", *options, "model.shortlist=200000")
    source, target, style = encode("a b", "you {"), encode("thou art", "{ so"), torch.tensor([0, 1])
    exact = model.score(model.encode(source), target.ids, style).log_probs(target.ids)
    listed = model.train().score(model.encode(source), target.ids, style)
    torch.testing.assert_close(listed.log_probs(target.ids), exact, rtol=1e-4, atol=1e-3)
    torch.testing.assert_close(listed.exact.log_probs(target.ids), exact, rtol=1e-4, atol=1e-3)
    listed.log_probs(target.ids)[target.mask].sum().backward()
    assert model.styles.grad.any()
    assert model.tuned.network.get_input_embeddings().weight.grad is None


def test_the_best_pieces_are_those_of_the_whole_distribution(tiny):
    model, encode = prepared(TOY, "model=seq2seq", f"model.base={tiny(T5)}")
    found = model.score(model.encode(encode("a b")), encode("c d").ids, torch.tensor([0]))
    found.logits[..., [0, 32050, 32120]] = 100  # padding, a special piece, and one with no name
    found.logits[..., 1] = 50  # the end
    torch.testing.assert_close(found.top(5), tuple(stylekit.Prediction.top(found, 5)))
    for banned in torch.tensor([[stylekit.START], [stylekit.END]]):
        assert found.likeliest(banned).equal(stylekit.Prediction.likeliest(found, banned))


def test_frozen_weights_may_be_in_bf16_while_lora_learns_in_fp32(tiny):
    settings = [*QUICK, "test_sample=1", "model=seq2seq", f"model.base={tiny(T5)}"]
    settings += ["model.precision=bf16", "model.shortlist=16", "train.precision=fp32"]
    assert "a small update is lost" in refusal("run", TOY, *sets(*settings))
    run = stylekit.run(TOY, overrides=[*settings, "model.lora=2"]).folder
    loaded = stylekit.load(run)
    named = dict(loaded._run.system.generator.model.tuned.named_parameters())
    assert {("lora" in name, each.dtype) for name, each in named.items()} == {
        (True, torch.float32),
        (False, torch.bfloat16),
    }
    assert all(each.any() for name, each in named.items() if "lora_B" in name)
    assert loaded.transfer(["you said"], "old") != ["you said"]
    with pytest.raises(stylekit.StylekitError, match="weights are in bf16"):
        loaded.transfer(["you said"], "old", precision="int8")


def prepared(recipe, *overrides):
    recipe = config_of(recipe, overrides)
    corpus, features = (
        recipe.load_corpus(),
        Featurizer(network_of(recipe).tokenizer, network_of(recipe).tagger),
    )
    data = prepare_data(corpus, corpus.directions, features, max_length=100)
    model = network_of(recipe).model(features.counts(len(corpus.styles)))
    model.prepare(data)
    return model.eval(), lambda *texts: features.encode(texts).sentences(
        torch.arange(len(texts)).numpy()
    )


@pytest.mark.parametrize("name", [T5, BART, BERT])
@settings(max_examples=150)
@given(text=st.text() | st.text(" \tab.’é<s/>▁\ufffd"))
@example(text="</s> <unk> <extra_id_0>  {x} ﬁ 你好")
def test_the_tokenizer_gives_any_text_back(tiny, name, text):
    tokenizer = stylekit.tokenizers.get("pretrained")(base=tiny(name))
    assert tokenizer.join(tokenizer.split(text)) == text


@pytest.mark.parametrize(("name", "text"), [(T5, "Naïvely, I don't."), (BART, "Don’t, 你好 </s>.")])
def test_the_scores_are_the_networks_own(tiny, name, text):
    model, encode = prepared(TOY, "model=seq2seq", f"model.base={tiny(name)}")
    source, target = encode(text, "a"), encode("a b", f"{text} {text}")
    scores = model.score(model.encode(source), target.ids, torch.tensor([0, 1])).scores
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny(name), split_special_tokens=True)
    given = tokenizer(f" {text}", text_target=" a b", return_tensors="pt")
    logits = transformers.AutoModelForSeq2SeqLM.from_pretrained(tiny(name))(**given).logits
    length = int(target.mask[0].sum())
    expected = logits[:, -length:].gather(2, given["labels"][:, -length:, None])
    assert torch.allclose(scores[:1].gather(2, target.ids[:1, :length, None]), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("registry", "plugin", "name", "options"),
    [
        (stylekit.models, "seq2seq", T5, {}),
        (stylekit.models, "seq2seq", BART, {"lora": 2}),
        (stylekit.models, "seq2seq", BART, {"adjuster": Part(stylekit.adjusters, "style_matrix")}),
        (stylekit.models, "prompted", T5, {}),
        (stylekit.models, "prompted", GPT2, {}),
        (stylekit.encoders, "pretrained", BERT, {}),
        (stylekit.encoders, "pretrained", BERT, {"lora": 2}),
        (stylekit.tokenizers, "pretrained", BART, {}),
    ],
)
def test_it_passes_the_kit(tiny, registry, plugin, name, options):
    check(registry.get(plugin), base=tiny(name), **options)


def test_a_fine_tuned_model_runs_and_loads(tiny):
    overrides = ["model=seq2seq", f"model.base={tiny(BART)}", *LIKELIHOOD, *QUICK]
    result = stylekit.run(TOY, overrides=[*overrides, "losses.back_translation.sentences=2"])
    lines = (result.folder / "outputs/test.new-old.source.txt").read_text().splitlines()
    assert stylekit.load(result.folder).transfer(lines, "old") == result.outputs("new-old")
    child = sets(*overrides, "model.lora=2", f"train.init_from={result.folder}")
    assert "That run trained all of" in refusal("run", TOY, *child, "--out", "child")


@pytest.mark.parametrize(("name", "lora"), [(T5, 2), (BART, 2), (T5, "false"), (BART, "false")])
def test_a_users_adjuster_steers_seq2seq_from_the_pretrained_network_on(tiny, name, lora):
    succeeds("new", "adjuster", "gated")
    options = [f"model.base={tiny(name)}", f"model.lora={lora}", "model.adjuster=gated"]
    model, encode = prepared(TOY, "model=seq2seq", "plugins=['gated.py']", *options)
    plain, _ = prepared(TOY, "model=seq2seq", options[0])
    source, target = encode("you gave", "you gave"), encode("you gave", "thou gave").ids

    def scores(network):
        return network.score(network.encode(source), target, torch.tensor([0, 1]))

    assert torch.allclose(scores(model).scores, scores(plain).scores, atol=1e-5)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for _ in range(2):
        optimizer.zero_grad()
        (-scores(model).log_probs(target).mean()).backward()
        optimizer.step()
    assert all(each.grad.any() for each in model.adjuster.parameters())
    first_words = scores(model).scores[:, 0]
    assert not torch.allclose(*first_words, atol=1e-4)


def test_lora_stores_only_what_it_learnt_and_knows_its_base(tiny):
    shutil.copytree(tiny(T5), "base")
    overrides = ["model=seq2seq", "model.base=base", "model.lora=2", *LIKELIHOOD, *QUICK]
    run = stylekit.run(TOY, overrides=overrides).folder
    stored = {k: v for k, v in load_file(run / "model.safetensors").items() if ".network." in k}
    assert all("lora_" in name for name in stored)
    assert any(each.any() for name, each in stored.items() if "lora_B" in name)
    whole = sets(*overrides, "model.lora=false", f"train.init_from={run}")
    message = refusal("run", TOY, *whole, "--out", "whole")
    assert "must have the sizes and the parts" in message
    assert len(message) < 800
    Path("base").rename("moved")
    assert refusal("transfer", run, "--to", "old").endswith("If it has moved, --set its key.\n")
    succeeds("evaluate", run, "--trust-plugins", "--set", "model.base=moved", "--out", "again")
    stylekit.run(TOY, overrides=[*overrides, "model.base=moved"], resume=True)
    assert succeeds("transfer", run, "--to", "old", "--set", "model.base=moved", stdin="a king")
    network = transformers.AutoModelForSeq2SeqLM.from_pretrained("moved")
    network.shared.weight.data[0] += 1
    network.save_pretrained("moved")
    assert "not those that the run" in refusal(
        "transfer", run, "--to", "old", "--set", "model.base=moved"
    )


def test_an_encoder_gives_each_word_its_first_pieces_state(tiny):
    data, sizes = (
        training_data(TOY),
        {"tags": 0, "styles": 2, "embedding": 4, "features": 4, "hidden": 5},
    )
    sizes = stylekit.Sizes(words=len(data.vocabulary), **sizes)
    encoder = stylekit.encoders.get("pretrained")(sizes, base=tiny(BERT)).eval()
    encoder.prepare(data)
    ids = torch.tensor(
        [[data.vocabulary.ids["saith"], sizes.words, data.vocabulary.ids["king"], 3]]
    )
    read = transformers.AutoTokenizer.from_pretrained(BERT)(
        "saith [MASK] king", return_tensors="pt"
    )
    assert read.tokens() == ["[CLS]", "sai", "##th", "[MASK]", "king", "[SEP]"]
    states = encoder.tuned.network(read["input_ids"]).last_hidden_state[:, [1, 3, 4, 5]]
    expected = encoder.from_network(states) + encoder.from_inputs.bias
    assert torch.allclose(encoder(torch.zeros(1, 4, 4), ids > 0, ids), expected, atol=1e-5)
    long = ids.repeat(1, 20)  # more pieces than the network has positions
    assert encoder(torch.zeros(1, 80, 4), long > 0, long).shape == (1, 80, 5)


def test_a_frozen_encoder_trains_under_our_decoder_with_every_loss(tiny):
    encoder = f"model.encoder={{name='pretrained', base='{tiny(BERT)}', frozen=true}}"
    run = stylekit.run(TOY, overrides=[encoder, *QUICK]).folder
    assert not any(".network." in name for name in load_file(run / "model.safetensors"))
    assert "sha256:" in str(json.loads((run / "manifest.json").read_text())["pretrained"])
    sources = (run / "outputs/test.new-old.source.txt").read_text().splitlines()
    assert stylekit.load(run).transfer(sources, "old") == stylekit.Result(run).outputs("new-old")
    assert "both `frozen` and" in refusal(
        "run", TOY, *sets(encoder, "model.encoder.lora=2"), "--out", "both"
    )


def test_a_base_may_move_however_deep_in_the_model_it_is(tiny):
    shutil.copytree(tiny(BERT), "base")
    encoder = "model.refiller.encoder={name='pretrained', base='base', frozen=true}"
    losses = ["losses.transfer=false", "losses.reconstruction=true", *LIKELIHOOD]
    overrides = ["model=delete_refill", encoder, *losses, *QUICK]
    run = stylekit.run(TOY, overrides=overrides).folder
    before = stylekit.load(run).transfer(["you gave bread."], "old")
    Path("base").rename("moved")
    moved = "model.refiller.encoder.base=moved"
    assert stylekit.load(run, overrides=[moved]).transfer(["you gave bread."], "old") == before
    stylekit.run(TOY, overrides=[*overrides, moved], resume=True)


def test_a_prompt_holds_the_nearest_examples_and_scores_as_the_network_does(tiny):
    options = ["model=prompted", f"model.base={tiny(GPT2)}", "model.descriptions.old=archaic"]
    model, encode = prepared(TOY, *options, "model.examples=2")
    example = config_of(TOY).load_corpus().train[7].texts
    prompt = model.prompt(example["new"], 1)
    assert prompt.startswith("Rewrite the text in the archaic style")
    assert prompt.endswith(
        f"Text: {example['new']}\nRewrite: {example['old']}\n\nText: {example['new']}\nRewrite:"
    )
    assert prompt.count("Text:") == 3
    source = encode(example["new"], "a far longer text, " * 9)
    scores = model.score(source, source.ids, torch.tensor([1, 1])).scores[0, 0]
    logits = model.tuned.network(**model.tokenizer(prompt, return_tensors="pt")).logits[0, -1]
    assert torch.allclose(scores[4:], logits[model.pieces[4:]], atol=1e-4)
    ends = [i for i in range(len(logits)) if {*model.tokenizer.decode([i])} & {"\n", "\r"}]
    assert scores[stylekit.END] == pytest.approx(float(logits[[*ends, -1]].logsumexp(0)), abs=1e-4)
    model.count = 500
    assert 800 < len(model.tokenizer.encode(model.prompt(example["new"], 1))) < 1024


@pytest.mark.usefixtures("hub")
def test_a_real_model_is_prompted_with_no_training_at_a_pinned_commit():
    instruction = "model.instruction=translate English to German:"
    options = ["model=prompted", f"model.base={T5}", instruction, "model.examples=0"]
    options += ["train.dev_size=1", "train.directions=['bad-good']", "search.beam=1"]
    result = stylekit.run(REVIEWS, overrides=[*options, "test_sample=2"])
    assert result.training["steps"] == 0
    commit = json.loads((result.folder / "manifest.json").read_text())["pretrained"][T5]
    assert re.fullmatch("[0-9a-f]{40}", commit)
    assert f"{T5}@{commit}" in (result.folder / "recipe.toml").read_text()
    assert (result.folder / "model.safetensors").stat().st_size < 1e6
    assert "Suppe" in stylekit.load(result.folder).transfer(["the soup was awful ."], "good")[0]


def test_a_repositorys_code_is_never_run(tiny):
    shutil.copytree(tiny(T5), "base")
    write(Path("base/own.py"), f"open({str(Path('ran').resolve())!r}, 'w').close()")
    config = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}
    write(Path("base/config.json"), json.dumps(config))
    assert "Cannot load" in refusal("run", TOY, *sets("model=prompted", "model.base=base"))
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("name", "settings", "expected"),
    [
        (GPT2, ["model=seq2seq"], "Cannot load"),
        (
            T5,
            ["model=seq2seq", "losses.content_alignment.weight=1"],
            "losses.content_alignment = false",
        ),
        (T5, ["model=prompted", "train.init_from=other"], "has nothing to train"),
        (T5, ["model=prompted", "model.descriptions.odl=x"], "Did you mean 'old'"),
    ],
)
def test_mistakes(tiny, name, settings, expected):
    assert expected in refusal("run", TOY, *sets(*settings, f"model.base={tiny(name)}"))


def test_a_tokenizer_beside_a_model_that_brings_one_is_refused(tiny):
    toml = f'extends = "{TOY}"\ntokenizer = "word"\n[model]\nname = "seq2seq"\nbase = "{tiny(T5)}"'
    assert "brings its own" in refusal("run", write(Path("mine.toml"), toml))


def test_a_long_sentence_is_read_whole_and_only_a_vast_one_is_cut(tiny):
    stylekit.run(
        TOY, "run", overrides=["model=seq2seq", f"model.base={tiny(T5)}", *QUICK, *LIKELIHOOD]
    )
    cut = stylekit.load("run")._run.system.generator._segments
    line = "Tired drivers make mistakes, so I suppose there will be a wave of accidents tonight. "
    assert cut(line) == [line]
    assert cut(line * 2) == [line] * 2
    clause = line.replace(".", ";")
    assert cut(clause * 40) == [clause * 20] * 2


def test_word_hiding_is_not_inherited_from_another_model(tiny, tmp_path):
    toml = f'extends = "{TOY}"\n[model]\nname = "seq2seq"\nbase = "{tiny(T5)}"'
    recipe = write(tmp_path / "t5.toml", toml)
    train = config_of(recipe).train
    assert (train.unknown_rate, train.unknown_count) == (0, 0)
    assert config_of(recipe, {"train.unknown_rate": 0.2}).train.unknown_rate == 0.2


def test_text_that_the_model_cannot_write_is_named_before_training(tiny, tmp_path, caplog):
    path = str(write(tmp_path / "a.csv", "a,b\nset x,{x}\nkeep ~,hold ~\n"))
    files = ", ".join(f'{key} = "{path}"' for key in ("train", "dev", "test"))
    dataset = f'dataset={{ name = "table", columns = ["a", "b"], {files} }}'
    prepared(TOY, "model=seq2seq", f"model.base={tiny(T5)}", dataset)
    assert "cannot write '{', '}', which 1 of the 4 training targets" in caplog.text


def test_an_unknown_piece_may_have_the_id_0(tiny):
    tokenizer = transformers.AutoTokenizer.from_pretrained(shutil.copytree(tiny(T5), "zero"))
    tokenizer.unk_token = tokenizer.convert_ids_to_tokens(0)
    tokenizer.save_pretrained("zero")
    model, _ = prepared(TOY, "model=seq2seq", "model.base=zero")
    assert model.pieces[stylekit.UNKNOWN] == 0


def test_a_frozen_encoder_with_no_stored_pooler_loads_again(tiny):
    encoder = [
        "model.encoder=pretrained",
        f"model.encoder.base={tiny(ROBERTA)}",
        "model.encoder.frozen=true",
    ]
    result = stylekit.run(TOY, "run", overrides=[*encoder, *QUICK])
    sources = (result.folder / "outputs/test.new-old.source.txt").read_text().splitlines()
    assert stylekit.load("run").transfer(sources, "old") == result.outputs("new-old")


def test_a_run_can_start_from_one_whose_base_has_moved(tiny):
    shutil.copytree(tiny(T5), "base")
    settings = ["model=seq2seq", *QUICK, *LIKELIHOOD]
    first = stylekit.run(TOY, "first", overrides=[*settings, "model.base=base"])
    shutil.move("base", "moved")
    settings += ["train.init_from=first", "train.max_steps=0"]
    assert (
        stylekit.run(TOY, "next", overrides=[*settings, "model.base=moved"]).scores == first.scores
    )
    assert "has other pieces" in refusal("run", TOY, *sets(*settings, f"model.base={tiny(BART)}"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "marked"), [(T5, "✅ you {gave} the kiñg ✅"), (BART, "✅ you gave 🎉 the king ✅")]
)
def test_what_a_model_cannot_read_does_not_move_it(tiny, name, marked):
    options = ["model=seq2seq", f"model.base={tiny(name)}", "train.max_steps=1", "test_sample=1"]
    run = stylekit.run(TOY, overrides=[*QUICK, *options, "search.beam=1"]).folder
    system = stylekit.load(run)._run.system
    read = []
    encoder = system.generator.model.tuned.network.get_encoder()
    encoder.register_forward_pre_hook(lambda _, inputs: read.append(inputs[0]))
    rewrite, _ = system.rewrite([marked, "you gave the king"], stylekit.Style("old"))
    assert read[0][0].equal(read[0][1])
    assert all(rewrite.count(mark) == marked.count(mark) for mark in "✅🎉{}ñ")

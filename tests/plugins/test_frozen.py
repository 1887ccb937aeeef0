"""Adjusters between the blocks of a frozen pretrained decoder, under `seq2seq` and `chat`."""

import json
from pathlib import Path

import pytest
import torch
import transformers
from helpers import FIXTURES, REVIEWS, TOY, refusal, sets, succeeds, write
from safetensors.torch import load_file
from tiny_models import BART, GPT2, SMOL, T5

import stylekit
from stylekit.contracts.sizes import STAND_IN
from stylekit.experiments.training import RunTraining
from stylekit.hub import load_tokenizer
from stylekit.neural.dry_run import SOURCE, show_made_up_examples, stepping_problem
from stylekit.registry import built_ins
from stylekit.testing.faults import perturbed
from stylekit_plugins.steering import Source, Steering, blocks_of

STORED_T5 = FIXTURES / "run_format_1_released" / "t5.toml"  # a tiny T5, and a corpus that fits it
FROZEN = {"model.frozen": True, "model.adjuster": "low_rank", "search.beam": 1, "test_sample": 4}
ADJUSTERS = sorted(built_ins(stylekit.adjusters))


def adjuster(name, **options):
    return stylekit.Part(stylekit.adjusters, name, options)


def logged(loss):
    lines = map(json.loads, Path("run/log.jsonl").read_text().splitlines())
    return [line["losses"][loss] for line in lines if "losses" in line]


class Spy(stylekit.StyleAdjuster):
    """Says 1 everywhere, and keeps what it is given."""

    def __init__(self, sizes):
        super().__init__()
        self.calls = []

    def forward(self, states, mask, previous, style):
        self.calls.append((states, mask, previous, style))
        return torch.ones_like(previous)


class SpyPart:
    label = "The spy"

    def __call__(self, sizes):
        return Spy(sizes)


def llama(blocks=3):
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2, "vocab_size": 12}
    config = transformers.LlamaConfig(num_hidden_layers=blocks, **sizes)
    sizes = stylekit.Sizes(words=12, tags=0, styles=2, embedding=8, features=8, hidden=8)
    return transformers.LlamaForCausalLM(config).eval(), sizes


def test_it_shifts_the_state_before_the_chosen_block_by_its_size_and_leaves_no_hook():
    network, sizes = llama()
    steering = Steering(SpyPart(), [2], network, sizes)
    ids = torch.tensor([[3, 4, 5]])
    entering = []
    for block in blocks_of(network):
        block.input_layernorm.register_forward_pre_hook(lambda _, given: entering.append(given[0]))
    plain = network(ids).logits
    source = Source(torch.randn(1, 2, 8), torch.ones(1, 2, dtype=bool))
    with steering.acting(network, lambda *_: source, torch.tensor([1]), factor=0.5):
        network(ids)
    size = entering[1].square().mean(2, keepdim=True).sqrt()
    assert torch.equal(entering[3], entering[0])
    torch.testing.assert_close(entering[4], entering[1] + 0.5 * size)
    torch.testing.assert_close(steering.adjusters[0].calls[0][2], entering[1] / size)
    assert torch.equal(network(ids).logits, plain)


def test_a_block_that_the_decoder_lacks_is_refused():
    with pytest.raises(stylekit.StylekitError, match="has 4, and the decoder's blocks are 1 to 3"):
        Steering(adjuster("vector"), [1, 4], *llama())


def test_an_adjuster_that_starts_at_zero_still_learns():
    network, sizes = llama()
    steering = Steering(adjuster("vector"), "input", network, sizes)
    vectors = torch.nn.init.zeros_(steering.adjusters[0].vectors.weight)
    source = Source(torch.randn(1, 2, 8), torch.ones(1, 2, dtype=bool))
    with steering.acting(network, lambda *_: source, torch.tensor([1])):
        network(torch.tensor([[3, 4]]), labels=torch.tensor([[3, 4]])).loss.backward()
    assert vectors.grad[1].abs().max() > 1e-6


@pytest.mark.parametrize("base", [T5, BART])
def test_every_adjuster_steers_a_frozen_model_alike_word_by_word_and_at_once(tiny, base):
    for name in ADJUSTERS:
        options = {"base": tiny(base), "frozen": True, "adjuster": adjuster(name)}
        model = perturbed(stylekit.models.get("seq2seq")(STAND_IN, **options))
        with torch.no_grad():
            assert stepping_problem(show_made_up_examples(model, 2)) is None, name
        trained = [key for key, weights in model.named_parameters() if weights.requires_grad]
        assert all(key.startswith("steering.") for key in trained)
        assert bool(trained) == (name not in ("zeros", "mean_difference"))


def test_a_frozen_encoder_reads_a_training_sentence_once(tiny):
    model = stylekit.models.get("seq2seq")(STAND_IN, base=tiny(T5), frozen=True)
    source = stylekit.Sentences(torch.tensor(SOURCE), torch.tensor(SOURCE))
    expected = model.eval().encode(source).content[source.mask]
    passes = []
    model.tuned.network.get_encoder().register_forward_hook(lambda *_: passes.append(1))
    for _ in range(2):
        torch.testing.assert_close(model.train().encode(source).content[source.mask], expected)
    assert len(passes) == len(SOURCE)


@pytest.mark.slow
def test_a_run_stores_only_the_adjuster_and_the_strength_scales_it():
    overrides = FROZEN | {"train.max_steps": 60, "train.learning_rate": 0.05}
    stylekit.run(STORED_T5, "run", overrides=overrides)
    stored = load_file("run/model.safetensors")
    assert [key for key in stored if key.startswith("tuned.network")] == []
    first, *_, last = logged("transfer")
    assert last < first

    loaded = stylekit.load("run", overrides={"search.allow_loops": True})
    lines = Path("run/outputs/test.new-old.source.txt").read_text().splitlines()
    weak = loaded.transfer(lines, "old", strength=0.5 / 64)
    assert weak != loaded.transfer(lines, "old")
    loaded._run.system.generator.model.steering.gains.data /= 64
    assert loaded.transfer(lines, "old") == weak


def test_mean_difference_is_made_from_the_text_with_no_training():
    overrides = FROZEN | {"model.adjuster": "mean_difference"}
    assert stylekit.run(STORED_T5, "run", overrides=overrides).training["steps"] == 0
    new, old = load_file("run/model.safetensors")["steering.adjusters.0.differences"]
    assert new.abs().max() > 0.01
    torch.testing.assert_close(new, -old)


def test_mean_difference_sets_each_style_against_the_mean_of_the_others():
    sizes = stylekit.Sizes(words=9, tags=0, styles=3, embedding=1, features=1, hidden=1)
    built = adjuster("mean_difference", scale=2)(sizes)
    activations = torch.tensor([[0.0], [2.0], [4.0], [10.0]]), torch.tensor([0, 0, 1, 2])
    corpus = stylekit.Corpus(["a", "b", "c"], (), (), ())
    built.prepare(stylekit.AdjusterData(corpus, lambda: activations))
    shifts = built(None, None, torch.zeros(3, 1, 1), torch.arange(3))
    assert shifts.flatten().tolist() == [2 * (1 - 7), 2 * (4 - 5.5), 2 * (10 - 2.5)]


def test_mean_difference_is_refused_where_there_is_no_pretrained_network():
    message = refusal("run", TOY, *sets("model.adjuster=mean_difference"))
    assert "made from a pretrained network's activations" in message


def steered_chat(base, part, **options):
    options = {"base": base, "adjuster": part, "steps": 0, "max_tokens": 3} | options
    system = stylekit.systems.get("chat")(stylekit.Context(), precision="fp32", **options)
    rows = [stylekit.Example({"new": "you gave", "old": "thou gavest"})]

    class Training:
        directions = (stylekit.Direction("new", "old"),)

    system.fit(stylekit.Corpus(["new", "old"], rows, (), ()), Training)
    return system


@pytest.mark.parametrize("candidates", [1, 2])
def test_under_chat_it_reads_the_source_within_the_prompt_and_steers_the_answer(tiny, candidates):
    system = steered_chat(tiny(SMOL), SpyPart(), candidates=candidates, prompt="Say: {text} Go.")
    texts = ["one", "the old king gave bread"]
    system.candidates(texts, stylekit.Style("old"))
    calls = system.steered.steering.adjusters[0].calls
    assert [previous.size(1) for *_, previous, _ in calls[1:]] == [1, 1]
    embeddings = system.network.get_input_embeddings()
    for states, mask, _, style in calls:
        assert style.tolist() == [1] * 2 * candidates
        for row, text in enumerate(texts):
            ids = torch.tensor(load_tokenizer(tiny(SMOL)).encode(f" {text}"))
            expected = torch.nn.functional.rms_norm(embeddings(ids), [16], eps=1e-12)
            torch.testing.assert_close(states[row * candidates][mask[row * candidates]], expected)


def test_under_chat_an_adjuster_has_no_dropout_in_search(tiny):
    system = steered_chat(tiny(SMOL), SpyPart())
    spy = system.steered.train().steering.adjusters[0]
    modes = []
    spy.register_forward_hook(lambda *_: modes.append(spy.training))
    system.rewrite(["one"], stylekit.Style("old"))
    assert {*modes} == {False}


@pytest.mark.parametrize("name", [name for name in ADJUSTERS if name != "from_examples"])
def test_under_chat_an_answer_is_steered_in_search_as_in_training(tiny, name):
    system = steered_chat(tiny(SMOL), adjuster(name), prompt="{text}")
    system.steered.steering.gains.data.fill_(1)
    requests = []
    search = system.generator.search
    system.generator.search = lambda given, beam: requests.extend(given) or search(given, beam)
    system.rewrite(["one", "the old king gave bread"], stylekit.Style("old"))
    answers = {row: own[0][0] for row, own in search(requests, 1)}
    batch = system.steered._batch([(r.prompt, answers[row]) for row, r in enumerate(requests)])
    logits = []
    system.network.lm_head.register_forward_hook(lambda *given: logits.append(given[2]))
    system.steered(**batch)
    scored = batch["labels"][:, 1:] >= 0
    assert logits[0].argmax(2)[:, :-1][scored].tolist() == [*answers[0], *answers[1]]


@pytest.mark.slow
def test_chat_trains_and_stores_only_its_adjuster_and_has_a_strength(tiny, monkeypatch):
    monkeypatch.setattr("stylekit_plugins.systems.chat.Chat._answer", lambda _, ids, __: str(ids))
    chat = {"name": "chat", "base": str(tiny(SMOL)), "adjuster": "low_rank", "prompt": "{text}"}
    chat |= {
        "steps": 20,
        "batch_size": 2,
        "learning_rate": 0.1,
        "max_tokens": 4,
        "precision": "fp32",
    }
    recipe = {"extends": str(TOY), "system": chat, "test_sample": 2, "train": {"dev_size": 1}}
    result = stylekit.run(recipe, "run")
    first, *_, last = logged("answer")
    assert last < first
    stored = load_file("run/system/adjuster.safetensors")
    assert all(key == "base" or key.startswith("steering.") for key in stored)

    loaded = stylekit.load("run")
    lines = Path("run/outputs/test.new-old.source.txt").read_text().splitlines()
    assert loaded.transfer(lines, "old") == result.outputs("new-old")
    options = {key: chat[key] for key in ("prompt", "max_tokens", "precision")}
    plain = stylekit.systems.get("chat")(stylekit.Context(), base=tiny(SMOL), **options)
    unsteered = plain.rewrite(lines, stylekit.Style("old"))
    assert loaded.transfer(lines, "old", strength=0) == unsteered != result.outputs("new-old")
    assert "knows only the styles" in refusal(
        "transfer", "run", "--like", write("like.txt", "odd"), stdin="hi"
    )


@pytest.mark.slow
def test_a_resumed_chat_run_ends_with_the_same_adjuster_on_a_bf16_base(tiny, monkeypatch):
    chat = {"name": "chat", "base": str(tiny(SMOL)), "adjuster": "low_rank", "prompt": "{text}"}
    chat |= {"steps": 6, "checkpoint_steps": 3, "dev_steps": 2, "batch_size": 2}
    chat |= {"max_tokens": 2, "precision": "bf16"}
    recipe = {"extends": str(TOY), "system": chat, "test_sample": 1, "train": {"dev_size": 1}}
    stylekit.run(recipe, "whole")
    report = RunTraining.report
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):  # noqa: PT012
        patch.setattr(RunTraining, "report", lambda s, n, *r: report(s, n, *r) if n < 5 else 1 / 0)
        stylekit.run(recipe, "cut")
    stylekit.run(recipe, "cut", resume=True)
    weights = [load_file(f"{run}/system/adjuster.safetensors") for run in ("whole", "cut")]
    torch.testing.assert_close(*weights, rtol=0, atol=0)


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        ["model.frozen=true", "model.precision=bf16", "model.adjuster=mean_difference"],
        ["model.frozen=true", "model.precision=bf16", "model.adjuster=from_examples"],
        ["model.lora=2", "model.adjuster=style_matrix", "model.adjuster_layers=all"],
    ],
)
def test_a_steered_run_with_a_beam_rewrites_alike_once_exported(settings):
    search = ["search.beam=2", "search.strength=0.75", "test_sample=2", "train.dev_size=2"]
    succeeds("run", STORED_T5, *sets(*settings, *search), "--out", "run")
    succeeds("export", "run", "--out", "shared", "--with-sentences")


def test_settings_of_an_adjuster_are_refused_where_there_is_none(tiny):
    chat = ["system=chat", f"system.base={tiny(SMOL)}"]
    for recipe, settings in [
        (TOY, [*chat, "system.strength=1"]),
        (TOY, [*chat, "system.adjuster_layers=[1]"]),
        (STORED_T5, ["model.adjuster_layers=all"]),
    ]:
        assert "only with an `adjuster`" in refusal("check", recipe, *sets(*settings))


def test_without_pairs_chat_takes_mean_difference_and_refuses_a_trained_adjuster(tiny):
    chat = ["system=chat", f"system.base={tiny(SMOL)}", "system.max_tokens=1", "test_sample=1"]
    succeeds("check", REVIEWS, *sets(*chat, "system.adjuster=mean_difference"))
    assert "needs pairs" in refusal("check", REVIEWS, *sets(*chat, "system.adjuster=low_rank"))


def test_the_blocks_are_found_in_each_family(tiny):
    for base, kind in [(T5, "Seq2SeqLM"), (BART, "Seq2SeqLM"), (GPT2, "CausalLM")]:
        (block,) = blocks_of(stylekit.hub.load_network(tiny(base), f"AutoModelFor{kind}"))
        assert type(block).__name__ in ("T5Block", "BartDecoderLayer", "GPT2Block")

"""Answers after a shared prefix, against transformers' `generate` on each prompt alone."""

import random
from collections import Counter

import pytest
import torch

from stylekit_plugins.systems.generation import Generator, Prompt, Request
from stylekit_plugins.systems.shared_prefix import can_share_prefix

END = 1
SIZES = {"vocab_size": 12, "hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2}
SIZES |= {"num_attention_heads": 2, "initializer_range": 0.5, "eos_token_id": END}
SIZES |= {"pad_token_id": END, "bos_token_id": END}
FAMILIES = {
    "llama": ({"num_key_value_heads": 1}, True),
    "gpt2": ({}, True),  # its positions are learnt
    "mistral": ({"num_key_value_heads": 1, "sliding_window": 4}, False),
    "bloom": ({}, False),  # its attention has a bias of its own
}


def network_of(family):
    import transformers

    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **SIZES, **FAMILIES[family][0])
    network = transformers.AutoModelForCausalLM.from_config(config).eval()
    network.generation_config.eos_token_id = [END]  # as `chat` leaves it
    return network


def requests_after(prefix, count):
    draw = random.Random(0)
    return [
        Request(
            Prompt(prefix + draw.choices(range(2, 12), k=draw.randint(0, 5))),
            limit=draw.randint(1, 8),
            is_whole=lambda answer: False,
        )
        for _ in range(count)
    ]


def alone(network, request):
    ids = torch.tensor([request.prompt.ids])
    written = network.generate(ids, max_new_tokens=request.limit, do_sample=False)
    return written[0, ids.size(1) :].tolist()


def searched(generator, requests):
    answers = dict(generator.search(requests, beam=1))
    written = [answers[row][0][0] for row in range(len(requests))]
    return [ids[: ids.index(END) + 1] if END in ids else ids for ids in written]


@pytest.mark.parametrize("family", FAMILIES)
def test_the_answers_are_those_of_each_prompt_alone(family):
    network = network_of(family)
    generator = Generator(network, batch_size=3, is_trained=False)
    # The second prefix parts from the first, and the third is a start of the second.
    for prefix in ([2, 3, 4, 5, 6, 7, 8], [2, 3, 4, 9, 9, 9, 5, 5], [2, 3, 4, 9, 9]):
        requests = requests_after(prefix, 7)
        assert can_share_prefix(network, [r.prompt.ids for r in requests]) == FAMILIES[family][1]
        expected = [alone(network, request) for request in requests]
        assert len(set(map(tuple, expected))) > 3
        assert searched(generator, requests) == expected


def test_the_prefix_is_read_once_and_an_answer_that_has_ended_costs_nothing():
    network = network_of("llama")
    read = []
    network.get_input_embeddings().register_forward_hook(lambda _, ids, __: read.append(ids[0]))
    generator = Generator(network, batch_size=3, is_trained=False)
    prefix = [2, 3, 4, 5, 6, 7, 8] * 3
    requests = requests_after(prefix, 7)
    requests = [
        r._replace(prompt=Prompt([*r.prompt.ids, 2 + row])) for row, r in enumerate(requests)
    ]
    for prefix_cost in (len(prefix), 0):
        read.clear()
        answers = searched(generator, requests)
        own = sum(len(request.prompt.ids) - len(prefix) for request in requests)
        written = sum(len(answer) - 1 for answer in answers)  # the last token is never read
        assert sum(ids.numel() for ids in read) == prefix_cost + own + written


def test_long_prompts_are_worked_on_a_few_at_a_time(monkeypatch):
    monkeypatch.setattr("stylekit_plugins.systems.shared_prefix.MOST_TOKENS", 6)
    network = network_of("llama")
    prompts = [[2, 3, 4, 5, 6, 7] + [2 + row] * 4 for row in range(8)]
    requests = [Request(Prompt(prompt), 3, lambda answer: False) for prompt in prompts]
    expected = [alone(network, request) for request in requests]
    read = []
    network.get_input_embeddings().register_forward_hook(lambda _, ids, __: read.append(ids[0]))
    assert searched(Generator(network, batch_size=8, is_trained=False), requests) == expected
    assert max(ids.numel() for ids in read) == 2 * 4


def test_a_network_in_training_does_not_reuse_an_old_prefix():
    network = network_of("llama")
    generator = Generator(network, batch_size=8, is_trained=True)
    requests = requests_after([2, 3, 4, 5, 6, 7, 8], 7)
    before = searched(generator, requests)
    network.model.layers[0].self_attn.v_proj.weight.data.neg_()
    assert searched(generator, requests) == [alone(network, r) for r in requests] != before


@pytest.mark.parametrize("family", ["llama", "mistral"])
def test_samples_follow_the_models_distribution_at_the_temperature(family):
    network = network_of(family)
    request = Request(Prompt([2, 3, 4]), limit=1, is_whole=lambda answer: False)
    drawn = Generator(network, 500, is_trained=False).sample([request] * 2000, temperature=2.0)
    counts = Counter(own[0][0][0] for _, own in drawn)
    expected = (network(torch.tensor([request.prompt.ids])).logits[0, -1] / 2).softmax(-1)
    assert [counts[token] / 2000 for token in range(12)] == pytest.approx(
        expected.tolist(), abs=0.035
    )

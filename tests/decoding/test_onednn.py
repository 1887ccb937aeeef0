import platform
import runpy
from types import SimpleNamespace

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from stylekit import hardware, onednn
from stylekit.hardware import has_native_bf16
from stylekit.onednn import PackedLayers, can_pack, packed_layers


@pytest.mark.parametrize("rows", [1, 8, 301])
@pytest.mark.parametrize("length", [1, 3])
@torch.inference_mode()
def test_packed_layers_give_the_plain_results(rows, length):
    layers = nn.ModuleList(
        [nn.Linear(128, 200), nn.Linear(128, 200, bias=False), nn.LSTM(128, 64, batch_first=True)]
    )
    inputs, state = torch.randn(rows, length, 128), tuple(torch.randn(2, 1, rows, 64))

    def results():
        return (
            layers[0](inputs),
            layers[1](inputs[:, 0]),
            layers[2](inputs, state),
            layers[2](inputs),
        )

    with packed_layers(layers):
        fast = results()
    assert_close(fast, results())
    assert not any("forward" in vars(layer) for layer in layers)


@pytest.mark.parametrize("precision", ["bf16", "int8"])
@torch.inference_mode()
def test_fewer_bits_come_close_and_no_row_affects_another(precision):
    if not can_pack() or (precision == "bf16" and not has_native_bf16(torch.device("cpu"))):
        pytest.skip(f"this processor has no {precision}")
    layer, lstm = nn.Linear(128, 200), nn.LSTM(128, 64, batch_first=True)
    inputs = torch.randn(5, 128) * torch.tensor([1, 1000, 0, 1, 1])[:, None]
    with PackedLayers(nn.ModuleList([layer, lstm]), precision).in_use():
        found, alone, states = layer(inputs), layer(inputs[:1]), lstm(inputs[None, 2:])
    errors = (found - layer(inputs)).norm(dim=1) / layer(inputs).norm(dim=1)
    assert 1e-4 < errors.max() < 0.03
    assert_close(alone, found[:1], atol=0.01, rtol=0)
    assert_close(states, lstm(inputs[None, 2:]), atol=0.02, rtol=0)


@pytest.mark.skipif(not can_pack(), reason="int8 needs an x86 processor")
@torch.inference_mode()
def test_a_layer_that_knows_its_huge_inputs_loses_less_in_int8():
    layer, sizes = nn.Linear(128, 200), torch.tensor([100.0] + [1.0] * 127)
    inputs, errors = torch.randn(5, 128) * sizes, []
    for known in (None, sizes):
        vars(layer)["input_sizes"] = known
        with PackedLayers(layer, "int8").in_use():
            found = layer(inputs)
        errors.append((found - layer(inputs)).norm())
    assert errors[1] < errors[0] / 2


@pytest.mark.parametrize("library", ["mkldnn", "onednn"])
@torch.inference_mode()
def test_a_torch_without_the_private_operators_gets_the_plain_layers(monkeypatch, library):
    for feature in ("vnni", "avx512_bf16", "amx_tile"):
        monkeypatch.delattr(torch.cpu, f"_is_{feature}_supported", raising=False)
    monkeypatch.setattr(torch.ops, library, SimpleNamespace())
    imported = runpy.run_path(onednn.__file__)
    assert not imported["can_pack"]()
    assert not has_native_bf16(torch.device("cpu"))
    layer, inputs = nn.Linear(128, 200), torch.randn(2, 128)
    with imported["packed_layers"](layer):
        assert "forward" not in vars(layer)
        assert torch.equal(layer(inputs), nn.functional.linear(inputs, layer.weight, layer.bias))


def test_bf16_is_not_used_if_torch_cannot_say_that_onednn_has_it(monkeypatch):
    monkeypatch.setattr(hardware, "cpu_supports", lambda feature: True)
    monkeypatch.setattr(torch.ops, "mkldnn", SimpleNamespace())
    assert hardware.choose_precision("auto", torch.device("cpu")) == "fp32"


@torch.inference_mode()
def test_new_weights_are_packed_again():
    layer, inputs = nn.Linear(128, 200, bias=False), torch.randn(2, 128)
    with packed_layers(layer):
        before = layer(inputs)
    layer.weight *= 2
    with packed_layers(layer):
        assert_close(layer(inputs), 2 * before)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="layers are packed only on x86")
@torch.no_grad()
def test_plain_layers_are_packed_and_those_that_remake_their_weights_are_not():
    plain, hooked = nn.Linear(256, 256), nn.utils.spectral_norm(nn.Linear(256, 256)).eval()
    hooked.weight_orig.normal_()  # as loading a run's weights does
    inputs = torch.randn(3, 256)
    with packed_layers(nn.Sequential(plain, hooked)):
        found = hooked(inputs)
        assert "forward" in vars(plain)
    torch.testing.assert_close(found, hooked(inputs))

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load, save_file
from torch import nn

from scenewright import ScenewrightError
from scenewright.models.state_dict import load_weights, serialize_weights


@given(seed=st.integers(0, 1000))
def test_int8_error_is_at_most_half_a_step_of_each_row(tmp_path, seed):
    torch.manual_seed(seed)
    original, loaded = nn.Conv2d(64, 64, 3), nn.Conv2d(64, 64, 3)
    original.weight.data *= 10 ** torch.empty(64, 1, 1, 1).uniform_(-4, 2)
    original.weight.data[0] = 0
    (path := tmp_path / "conv.safetensors").write_bytes(serialize_weights(original.state_dict(), "conv", torch.int8))
    load_weights(loaded, path)
    step = original.weight.abs().amax((1, 2, 3), keepdim=True) / 127
    assert ((loaded.weight - original.weight).abs() <= 0.501 * step).all()
    assert path.stat().st_size < 1.05 * original.weight.numel()


def test_non_finite_weights_are_not_saved_as_int8():
    with pytest.raises(ScenewrightError, match="not finite"):
        serialize_weights({"weight": torch.full((256, 256), torch.nan)}, "network", torch.int8)


def test_int8_weight_without_its_scale_is_refused(tmp_path):
    network = nn.Linear(256, 256)
    stored = load(serialize_weights(network.state_dict(), "network", torch.int8))
    save_file({key: stored[key] for key in ("weight", "bias")}, tmp_path / "network.safetensors")
    with pytest.raises(ScenewrightError, match="has no scale"):
        load_weights(network, tmp_path / "network.safetensors")

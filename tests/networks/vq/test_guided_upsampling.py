import numpy as np
import pytest
import torch

from scenewright.networks.conditioning.class_map import ClassGuideEncoder, compute_class_fractions
from scenewright.networks.config import ConvBackboneConfig
from scenewright.networks.vq.conv import ConvDecoder
from scenewright.networks.vq.guided_upsampling import compute_affinities, lookup_noise, upsample_features

BACKBONE = ConvBackboneConfig(
    encoder_widths=(4, 4, 4),
    encoder_blocks=0,
    decoder_widths=(8, 4, 4, 4),
    decoder_blocks=(1, 1, 1, 1),
    guided_upsampling=True,
)


def split_into_cells(class_map):
    height, width = class_map.shape
    return class_map.reshape(1, height // 16, 16, width // 16, 16).transpose(2, 3)


@pytest.mark.parametrize("side", [1, 2, 8])
def test_class_fractions_are_block_means_of_the_one_hot_map(side):
    class_map, block = torch.from_numpy(np.random.default_rng(side).integers(3, size=(32, 48))), 16 // side
    expected = np.eye(3)[class_map].reshape(2 * side, block, 3 * side, block, 3).mean((1, 3))
    np.testing.assert_allclose(compute_class_fractions(split_into_cells(class_map), 3, side)[0], expected, atol=1e-5)


@pytest.mark.parametrize("is_transposed", [False, True])
def test_upsampling_restores_an_edge_inside_a_cell_only_with_the_class_map(is_transposed):
    class_map = (torch.arange(80) >= 40).long().expand(80, 80)
    cells = split_into_cells(class_map.T if is_transposed else class_map)
    coarse, fine = (compute_class_fractions(cells, 2, side) for side in (1, 2))
    guided, unguided = (
        upsample_features(coarse, affinities) for affinities in (compute_affinities(coarse, fine), None)
    )
    assert (guided - fine).abs().max() < 0.13 < 0.35 < (unguided - fine).abs().max()


def test_noise_is_gaussian_and_a_token_changes_only_its_own_patch():
    latents = torch.from_numpy(np.random.default_rng(0).integers(-2, 3, (1, 14, 20, 5)) / 2).float()
    noise, edited = lookup_noise(latents, 8), latents.clone()
    edited[0, 3, 5, 1] += 0.5
    expected = torch.zeros(112, 160, dtype=torch.bool)
    expected[24:32, 40:48] = True
    assert (lookup_noise(edited, 8) != noise)[0].any(-1).equal(expected)
    assert (noise.mean().item(), noise.std().item()) == pytest.approx((0, 1), abs=0.03)


def test_equal_tokens_get_different_noise():
    patches = lookup_noise(torch.zeros(1, 16, 16, 5), 2).view(16, 2, 16, 2, 2).transpose(1, 2).reshape(256, -1)
    assert len(patches.unique(dim=0)) == 256


@torch.no_grad()
def test_decoding_is_local_and_independent_of_the_batch():
    torch.manual_seed(0)
    decoder, encoder = ConvDecoder(BACKBONE, 3, 5), ClassGuideEncoder(2, BACKBONE)
    for weight in (*decoder.parameters(), *encoder.parameters()):
        weight.normal_(std=0.2)
    latents, cells = torch.randn(1, 4, 16, 5).repeat(2, 1, 1, 1), torch.ones(2, 4, 16, 16, 16, dtype=torch.int16)
    latents[1, :, 0], cells[1, :, 0] = 0, 2
    images = decoder.project_to_pixels(decoder.compute_features(latents, *encoder(cells)))
    alone = decoder.project_to_pixels(decoder.compute_features(latents[1:], *encoder(cells[1:])))
    torch.testing.assert_close(alone[0], images[1], atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(images[0, ..., 128:], images[1, ..., 128:], atol=1e-4, rtol=1e-4)
    assert (images[0, ..., :16] - images[1, ..., :16]).abs().mean() > 0.01

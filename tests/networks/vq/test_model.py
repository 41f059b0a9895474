import numpy as np
import pytest
import torch

from scenewright.networks.config import CodebookConfig, FsqConfig, MakeASceneConfig, VqganConfig, VQModelConfig
from scenewright.networks.preprocessing import build_scene_map, one_hot_encode_scene
from scenewright.networks.vq.model import VQModel
from scenewright.networks.vq.quantizers import FiniteScalarQuantizer, VectorQuantizer
from scenewright.scene.layers import SegmentationMaps
from scenewright.training.presets import PRESETS

PATCH_MLP = PRESETS["tiny"].architecture.image_tokenizer
VQGAN = VQModelConfig(
    backbone=VqganConfig(width=32, multipliers=(1, 1, 2), blocks=1, latent_width=8),
    quantizer=CodebookConfig(size=16, width=4),
)


@pytest.mark.parametrize(("config", "grid"), [(PATCH_MLP, (2, 3)), (VQGAN, (8, 12))])
def test_decoding_the_codes_gives_the_reconstruction(config, grid):
    tokenizer, images = VQModel(config, 3).eval(), torch.randn(2, 3, 32, 48)
    torch.nn.init.normal_(tokenizer.decoder.head.weight, std=0.1)
    codes = tokenizer.encode(images)
    assert codes.shape == (2, *grid)
    torch.testing.assert_close(tokenizer.decode(codes), tokenizer(images)[0], atol=1e-4, rtol=1e-4)
    assert tokenizer.decode(codes).shape == images.shape


def test_without_depthwise_conv_a_token_depends_only_on_its_patch():
    encoder, images = VQModel(PATCH_MLP, 3).encoder, torch.randn(1, 3, 48, 48).repeat(2, 1, 1, 1)
    images[1, :, 16:32, 16:32] += 1
    before, after = encoder(images)
    assert ((before - after).abs().sum(-1) > 1e-4).nonzero().tolist() == [[1, 1]]


def test_fsq_codes_enumerate_all_digit_combinations():
    quantizer = FiniteScalarQuantizer(FsqConfig(levels=(3, 2)))
    quantized = quantizer(torch.tensor([[a, b] for b in (-99.0, 99.0) for a in (-99.0, 0.0, 99.0)]))
    assert quantized.codes.tolist() == [0, 1, 2, 3, 4, 5]
    assert quantized.vectors.tolist() == [[-1, -1], [0, -1], [1, -1], [-1, 1], [0, 1], [1, 1]]


def test_commitment_weight_scales_the_encoder_gradient():
    quantizer = VectorQuantizer(CodebookConfig(size=2, width=1)).eval()
    quantizer.codebook.weight.data = torch.tensor([[0.0], [10.0]])
    latent = torch.tensor([[3.0]], requires_grad=True)
    quantized = quantizer(latent)
    quantized.loss.backward()
    assert quantized.codes.item() == 0
    assert quantized.loss.item() == 9 + 0.25 * 9
    assert latent.grad.item() == 0.25 * 2 * 3
    assert quantizer.codebook.weight.grad.tolist() == [[-2 * 3], [0]]


def test_dead_codes_are_reinitialized():
    quantizer = VectorQuantizer(CodebookConfig(size=32, width=2))
    latents = torch.randn(256, 2) * 0.1 + 50
    assert len(quantizer(latents).codes.unique()) == 1
    quantizer.reinitialize_dead_codes()
    assert len(quantizer(latents).codes.unique()) >= 31


def test_codes_are_chosen_in_float32_under_autocast():
    quantizer = VectorQuantizer(CodebookConfig(size=2, width=1)).eval()
    quantizer.codebook.weight.data = torch.tensor([[1.0], [1.003]])
    with torch.autocast("cpu", torch.bfloat16):
        assert quantizer(torch.full((40, 1), 1.003)).codes.tolist() == [1] * 40


def test_scene_encoding_has_the_papers_159_channels():
    architecture = PRESETS["paper-256"].architecture
    config = MakeASceneConfig(architecture=architecture, text_vocab_size=9, labels=tuple(range(133)), thing_labels=())
    layers = SegmentationMaps.blank(4, 1)
    layers.labels[0], layers.human[0], layers.face[0] = [0, 0, 132, -1], [13, 19, 0, 0], [1, 5, 0, 0]
    channels = one_hot_encode_scene(torch.from_numpy(build_scene_map(layers, config))[None], config.scene_channels)
    assert channels.shape == (1, 159, 1, 4)
    active_channels = [np.flatnonzero(pixel).tolist() for pixel in channels[0, :, 0].T]
    assert active_channels == [[0, 146, 153, 158], [0, 152, 157, 158], [132, 133, 158], []]


def test_narrow_vqgan_decodes_distinct_flat_colors():
    decoder = VQModel(VQGAN, 3).decoder
    features = torch.randn(2, VQGAN.backbone.width, 1, 1).expand(-1, -1, 4, 4)
    first, second = decoder.head(decoder.body[-2:](features))
    assert (first - second).abs().max() > 0.05

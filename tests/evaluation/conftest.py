"""Small networks with random weights, saved in the formats of the real ones, so that the tests download nothing."""

import string

import pytest
import timm
import torch
import transformers
from safetensors.torch import save_file
from torch_fidelity.feature_extractor_inceptionv3 import FeatureExtractorInceptionV3

SMALL = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}


@pytest.fixture(scope="session")
def dino(tmp_path_factory):
    directory = tmp_path_factory.mktemp("dino")
    transformers.Dinov2Model(transformers.Dinov2Config(**SMALL, patch_size=14)).save_pretrained(directory)
    return str(directory)


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    directory = tmp_path_factory.mktemp("clip")
    pieces = [*string.ascii_lowercase, *(f"{letter}</w>" for letter in string.ascii_lowercase)]
    vocab = {piece: index for index, piece in enumerate([*pieces, "<|startoftext|>", "<|endoftext|>"])}
    text = {**SMALL, "intermediate_size": 32, "vocab_size": len(vocab), "bos_token_id": 52, "eos_token_id": 53}
    config = transformers.CLIPConfig(text_config=text, vision_config={**SMALL, "intermediate_size": 32})
    transformers.CLIPModel(config).save_pretrained(directory)
    tokenizer = transformers.CLIPTokenizer(vocab=vocab, merges=[])
    transformers.CLIPProcessor(transformers.CLIPImageProcessor(), tokenizer).save_pretrained(directory)
    return str(directory)


@pytest.fixture(scope="session")
def inception(tmp_path_factory):
    file = tmp_path_factory.mktemp("inception") / "weights.pth"
    with pytest.MonkeyPatch.context() as patch:  # its constructor insists on loading some weights
        patch.setattr(FeatureExtractorInceptionV3, "load_state_dict", lambda *_: None)
        torch.save({}, file)
        network = FeatureExtractorInceptionV3("inception", ["2048"], feature_extractor_weights_path=file)
    for layer in network.modules():
        if isinstance(layer, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(layer.weight)
    torch.save(network.state_dict(), file)
    return str(file)


@pytest.fixture(scope="session")
def vgg(tmp_path_factory):
    """The file, and the name of its small network."""
    file = tmp_path_factory.mktemp("vgg") / "weights.safetensors"
    save_file(timm.create_model("test_resnet").state_dict(), file)
    return str(file), "test_resnet"

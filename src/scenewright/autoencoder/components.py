"""An autoencoder's config, text encoder and network, with loading and saving."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor

from scenewright.autoencoder.config import AutoencoderArchitectureConfig, AutoencoderConfig, NeuralFieldDecoderConfig
from scenewright.autoencoder.conv import ConvAutoencoder
from scenewright.autoencoder.neural_field import NeuralFieldAutoencoder
from scenewright.errors import ScenewrightError
from scenewright.models.model_directory import AUTOENCODER_FILE, read_config_as
from scenewright.models.state_dict import init_empty_weights, load_weights, save_model
from scenewright.scene.layers import Array
from scenewright.text.bag_of_words import BagOfWordsEncoder
from scenewright.text.bert import BertTextEncoder


def _build_network(config: AutoencoderConfig) -> ConvAutoencoder | NeuralFieldAutoencoder:
    if isinstance(decoder := config.architecture.decoder, NeuralFieldDecoderConfig):
        return NeuralFieldAutoencoder(config, decoder)
    return ConvAutoencoder(config, decoder)


@dataclass(frozen=True)
class AutoencoderComponents:
    config: AutoencoderConfig
    text_encoder: BagOfWordsEncoder | BertTextEncoder
    network: ConvAutoencoder | NeuralFieldAutoencoder

    @classmethod
    def from_config(cls, architecture: AutoencoderArchitectureConfig, words: Sequence[str]) -> Self:
        bert = architecture.text_encoder
        text_encoder, words = (BertTextEncoder(bert), ()) if bert else (BagOfWordsEncoder(words), tuple(words))
        config = AutoencoderConfig(architecture=architecture, words=words, text_features=text_encoder.feature_size)
        return cls(config, text_encoder, _build_network(config))

    @property
    def device(self) -> torch.device:
        return self.network.embedding.weight.device

    def to(self, device: torch.device) -> Self:
        self.network.to(device, memory_format=torch.channels_last).eval()  # type: ignore[call-overload]
        return self

    def embed_texts(self, texts: Sequence[str]) -> Tensor:
        """Return [B, text_width] embeddings."""
        return self.embed_features(np.stack([self.text_encoder.encode(text) for text in texts]))

    def embed_features(self, features: Array) -> Tensor:
        """Project the text encoder's [B, feature_size] output to [B, text_width]."""
        with torch.autocast(self.device.type, enabled=False):
            return self.network.embedding(torch.from_numpy(features).to(self.device))

    @classmethod
    def load(cls, directory: Path, name: str = "the model") -> Self:
        config = read_config_as(directory, AutoencoderConfig)
        with init_empty_weights():
            network = _build_network(config)
        load_weights(network, directory / AUTOENCODER_FILE)
        bert = config.architecture.text_encoder
        text_encoder = BertTextEncoder(bert) if bert else BagOfWordsEncoder(config.words, config.max_word_count, name)
        if text_encoder.feature_size != config.text_features:
            raise ScenewrightError(f"{bert} is not the text encoder that {directory} was trained with")
        return cls(config, text_encoder, network)

    def save(self, directory: Path, card: str) -> None:
        # float16 would move a neural field's shapes by a visible fraction of a pixel.
        dtype = torch.float32 if self.config.architecture.decoder.kind == "field" else torch.float16
        save_model(directory, self.config, card, {Path(AUTOENCODER_FILE).stem: self.network.state_dict()}, dtype)

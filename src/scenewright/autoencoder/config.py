"""The autoencoder's configuration. This module does not import torch."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from scenewright.errors import ScenewrightError
from scenewright.networks.config import BaseConfig, FeatureDim, LayerCount, ModelConfig, SideLength, StageRecord

MAX_VOCABULARY_SIZE = 4096


class ConvDecoderConfig(BaseConfig):
    """The paper's decoder: the encoder mirrored, from a latent grid with `channels` values per cell."""

    kind: Literal["grid"] = "grid"
    channels: FeatureDim
    text_in_every_block: bool = False  # the paper concatenates the text embedding to the latent only


class NeuralFieldDecoderConfig(BaseConfig):
    """Our decoder: a residual MLP from pixel coordinates to color. The latent is `code` values and an angle."""

    kind: Literal["field"] = "field"
    code: Annotated[SideLength, Field(ge=2)]
    width: FeatureDim
    blocks: LayerCount


class AutoencoderArchitectureConfig(BaseConfig):
    """The encoder splits a `size` x `size` image into patches. Each level after the first halves the grid side."""

    size: Annotated[int, Field(gt=0, le=1024)]
    patch: SideLength
    widths: tuple[FeatureDim, ...] = Field(min_length=1, max_length=8)
    blocks: tuple[LayerCount, ...]
    decoder: ConvDecoderConfig | NeuralFieldDecoderConfig = Field(discriminator="kind")
    text_width: FeatureDim
    text_encoder: str | None = None  # a BERT's hub ID or directory; None learns word embeddings

    @model_validator(mode="after")
    def _check_levels(self) -> Self:
        if len(self.blocks) != len(self.widths):
            raise ValueError(f"widths={self.widths} and blocks={self.blocks} must have the same length")
        if self.size % (stride := self.patch * 2 ** (len(self.widths) - 1)):
            raise ValueError(f"size={self.size} must be a multiple of the encoder's total stride, {stride}")
        return self

    @property
    def grid_side(self) -> int:
        """The side of the last level's feature map."""
        return self.size // self.patch >> (len(self.widths) - 1)

    @property
    def latent_size(self) -> int:
        return self.decoder.code + 1 if self.decoder.kind == "field" else self.decoder.channels * self.grid_side**2


class AutoencoderConfig(ModelConfig):
    """A model's `config.json`. `text_features` is the BERT's hidden size, or else `len(words)`."""

    version: Literal[1] = 1
    kind: Literal["auto-encoder"] = "auto-encoder"
    architecture: Annotated[AutoencoderArchitectureConfig, Field(alias="shape")]
    words: tuple[str, ...] = Field(default=(), max_length=MAX_VOCABULARY_SIZE)
    max_word_count: Annotated[FeatureDim, Field(alias="most_words")] = 1  # per training caption
    # True if it was not trained on random latents.
    requires_encoded_latent: Annotated[bool, Field(alias="edits_only")] = False
    text_features: FeatureDim
    history: tuple[StageRecord, ...] = ()

    @model_validator(mode="after")
    def _check_vocabulary_size(self) -> Self:
        if not self.architecture.text_encoder and len(self.words) != self.text_features:
            raise ValueError(f"text_features={self.text_features} must equal the number of words, {len(self.words)}")
        return self

    @property
    def registry_key(self) -> str:
        return self.kind

    def prepare_for_upload(self, model_name: str) -> Self:
        if (bert := self.architecture.text_encoder) and Path(bert).exists():
            raise ScenewrightError(f"cannot upload {model_name}: its text_encoder is the local directory {bert}")
        return self

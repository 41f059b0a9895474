"""Training recipes for the autoencoder: the paper's, and ours."""

from typing import Annotated, Self

from pydantic import Field, NonNegativeFloat

from scenewright.autoencoder.config import AutoencoderArchitectureConfig, ConvDecoderConfig, NeuralFieldDecoderConfig
from scenewright.networks.config import BaseConfig
from scenewright.training.recipe import WARMUP_DECAY, Probability, StageConfig, build_muon_config

BERT = "sentence-transformers/all-MiniLM-L6-v2"
OPTIMIZER = build_muon_config(3e-3, WARMUP_DECAY, embedding_lr_multiplier=1)


class AutoencoderStageConfig(StageConfig):
    """`micro_batch_size` counts decoded images."""

    paired: bool = False
    # Replaces a convolutional decoder's latent with noise, so that it must use the prompt.
    latent_dropout_prob: Annotated[Probability, Field(alias="forgotten")] = 0.0
    # Added to the paper's MSE loss, which has weight 1.
    l1_weight: Annotated[NonNegativeFloat, Field(alias="absolute_error")] = 0.0


class AutoencoderRecipe(BaseConfig):
    architecture: Annotated[AutoencoderArchitectureConfig, Field(alias="shape")]
    stage: AutoencoderStageConfig

    def limit_width(self, max_width: int) -> Self:
        """Return a copy in which no level is wider than `max_width`."""
        widths = tuple(min(width, max_width) for width in self.architecture.widths)
        return self.model_copy(update={"architecture": self.architecture.model_copy(update={"widths": widths})})


def _build_recipe(architecture: AutoencoderArchitectureConfig, steps: int, **overrides: float) -> AutoencoderRecipe:
    defaults = {"steps": steps, "time_budget_weight": 1, "micro_batch_size": 32, "optimizer": OPTIMIZER, "l1_weight": 1}
    stage = AutoencoderStageConfig.model_validate(defaults | overrides)
    return AutoencoderRecipe(architecture=architecture, stage=stage)


def _build_paper_recipe(latent_size: int, paired: bool, text_encoder: str | None = None) -> AutoencoderRecipe:
    """Section 3.3: 10 million parameters, and 500 epochs of 2,500 images. The layers and the optimizer are ours."""
    side, patch, widths, blocks = {54: (3, 5, (48, 96, 288), (1, 1, 3)), 1024: (8, 4, (48, 368), (1, 2))}[latent_size]
    architecture = AutoencoderArchitectureConfig(
        size=side * patch << (len(widths) - 1),
        patch=patch,
        widths=widths,
        blocks=blocks,
        decoder=ConvDecoderConfig(channels=latent_size // side**2),
        text_width=64 if text_encoder else 4,
        text_encoder=text_encoder,
    )
    return _build_recipe(architecture, 500 * 2500 // 32, paired=paired, l1_weight=0)


_FIELD_DECODER = NeuralFieldDecoderConfig(code=9, width=64, blocks=2)
_FIELD = AutoencoderArchitectureConfig(
    size=128, patch=8, widths=(32, 48, 64), blocks=(1, 1, 1), decoder=_FIELD_DECODER, text_width=16
)
_GRID_DECODER = ConvDecoderConfig(channels=16, text_in_every_block=True)
_GRID = AutoencoderArchitectureConfig(
    size=96, patch=6, widths=(48, 96), blocks=(1, 2), decoder=_GRID_DECODER, text_width=32
)
_GRID_WITH_BERT = _GRID.model_copy(update={"text_encoder": BERT, "text_width": 64})

AUTO_ENCODER_PRESETS = {
    "shapes": _build_recipe(_FIELD, 7000, paired=True),
    "swaps": _build_recipe(_GRID, 6000, paired=True),
    "captions": _build_recipe(_GRID_WITH_BERT, 6000, latent_dropout_prob=0.5),
    "homemade-54": _build_paper_recipe(54, paired=False),
    "homemade-54-paired": _build_paper_recipe(54, paired=True),
    "homemade-1024": _build_paper_recipe(1024, paired=False),
    "homemade-1024-paired": _build_paper_recipe(1024, paired=True),
    "homemade-captions": _build_paper_recipe(1024, paired=False, text_encoder=BERT),
}

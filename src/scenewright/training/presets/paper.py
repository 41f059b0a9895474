"""The settings of the paper's appendix A."""

from typing import Any

from scenewright.networks.config import (
    ArchitectureConfig,
    CodebookConfig,
    TransformerConfig,
    VqganConfig,
    VQModelConfig,
)
from scenewright.training.presets.common import FACE_MODEL_NAME, build_lpips_config
from scenewright.training.recipe import (
    AdversarialLossConfig,
    FeatureLossConfig,
    ImageTokenizerStageConfig,
    OptimizerConfig,
    Recipe,
    SceneTokenizerStageConfig,
    TransformerStageConfig,
)


def build_paper_recipe(image_size: int) -> Recipe:
    """Settings that the paper omits are VQGAN's, or are listed in docs/paper.md."""
    large = image_size == 512
    scene_backbone = VqganConfig(multipliers=(1, 1, 2, 2, 4))
    image_backbone = VqganConfig(multipliers=(1, 1, 2, 4, 4) if large else (1, 1, 2, 4))
    architecture = ArchitectureConfig(
        grids=((32, 32),),
        scene_pixels_per_token=8,
        max_text_length=256,
        scene_tokenizer=VQModelConfig(backbone=scene_backbone, quantizer=CodebookConfig(size=1024)),
        image_tokenizer=VQModelConfig(backbone=image_backbone, quantizer=CodebookConfig(size=8192)),
        # 2,560 is not a multiple of 48 heads. head_dim=64 gives the paper's four billion parameters.
        transformer=TransformerConfig(
            block_type="gpt3",
            num_layers=48,
            hidden_size=2560,
            num_heads=48,
            num_kv_heads=48,
            head_dim=64,
            intermediate_size=4 * 2560,
        ),
    )
    vqgan = OptimizerConfig(learning_rate=1e-4, betas=(0.5, 0.9))
    distributed: dict[str, Any] = {"micro_batch_size": 4, "micro_batches_per_step": 256}
    distributed |= {"use_fsdp": True, "activation_checkpointing": True}
    decay_start = 40_000 / 140_000
    schedule = ((0, 1), (decay_start, 1), (decay_start + 1e-9, 1 / 3))
    adam = OptimizerConfig(learning_rate=4.5e-4, betas=(0.9, 0.96), weight_decay=4.5e-4, schedule=schedule)
    return Recipe(
        architecture=architecture,
        text_vocab_size=16_384,
        include_all_classes=True,
        scene=SceneTokenizerStageConfig(
            steps=600_000, time_budget_weight=1, micro_batch_size=8, micro_batches_per_step=6, crop=16, optimizer=vqgan
        ),
        image=ImageTokenizerStageConfig(
            steps=940_000 if large else 800_000,
            time_budget_weight=4,
            micro_batch_size=4,
            micro_batches_per_step=32 if large else 48,
            crop=32,
            optimizer=vqgan,
            perceptual=build_lpips_config(image_size),
            face=FeatureLossConfig(network=FACE_MODEL_NAME, size=224),
            objects=build_lpips_config(224) if large else None,
            adversarial=AdversarialLossConfig(),
        ),
        transformer=TransformerStageConfig(steps=140_000, time_budget_weight=14, optimizer=adam, **distributed),
        guidance=TransformerStageConfig(
            steps=30_000,
            time_budget_weight=3,
            text_dropout_prob=0.2,
            optimizer=OptimizerConfig(learning_rate=1.5e-4, betas=adam.betas, weight_decay=adam.weight_decay),
            **distributed,
        ),
    )

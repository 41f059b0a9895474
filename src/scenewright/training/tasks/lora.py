"""Fine-tunes the photo model on a user's images, with LoRA."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from safetensors.torch import load_file, save
from torch import Tensor

from scenewright.data.dataset import Dataset
from scenewright.data.statistics import DatasetStatistics
from scenewright.data.subsets import remap_dataset_classes, split_dataset
from scenewright.data.transforms import resize_to_grid
from scenewright.errors import ScenewrightError
from scenewright.io.file_io import write_bytes
from scenewright.models.controlar.components import ControlARComponents, compute_fingerprint
from scenewright.models.controlar.control_encoder import compute_control_features, render_color_map
from scenewright.models.model_card import format_model_card
from scenewright.models.model_directory import CLASSES_FILE, LORA_FILE
from scenewright.models.state_dict import save_model
from scenewright.networks import lora
from scenewright.networks.config import BaseConfig
from scenewright.networks.preprocessing import images_to_tensor
from scenewright.scene.classes import write_classes
from scenewright.scene.io.categories import extend_classes
from scenewright.training.recipe import WARMUP_DECAY, OptimizerConfig, StageConfig
from scenewright.training.run import TrainingRun
from scenewright.training.tokenization import CAPTIONS_PER_SAMPLE
from scenewright.training.trainer import LossOutput, Trainer

RANK = 16
STAGE_CONFIG = StageConfig(
    steps=1000,
    time_budget_weight=1,
    micro_batch_size=1,
    micro_batches_per_step=4,
    optimizer=OptimizerConfig(learning_rate=3e-4, schedule=WARMUP_DECAY),
)
CONDITIONING_DROPOUT_PROB = 0.1  # drops both the text and the scene, as in ControlAR's own training
DESCRIPTION = (
    "A LoRA for ControlAR (Li et al., 2024; Apache-2.0), whose published weights it needs and does not include."
)


class LoraTask:
    """`data` lists the files that `_cache_features` wrote."""

    def __init__(self, components: ControlARComponents, data: Sequence[Path]) -> None:
        self.network, self.data = components.transformer.train(), data
        self.network.body.activation_checkpointing = True
        self.model = lora.attach_adapters(self.network, RANK)

    def load_batch(self, data: Sequence[Path], rng: np.random.Generator) -> dict[str, Tensor]:
        return load_file(data[int(rng.integers(len(data)))])

    def compute_loss(self, batch: dict[str, Tensor], rng: np.random.Generator, progress: float) -> LossOutput:
        device, caption = self.network.no_text.device, str(rng.choice(sorted(batch.keys() - {"scene", "tokens"})))
        text, scene, tokens = (batch[key].to(device) for key in (caption, "scene", "tokens"))
        is_conditioned = torch.tensor([rng.random() >= CONDITIONING_DROPOUT_PROB], device=device)
        conditioning = self.network.build_conditioning(text.float(), scene.float(), is_conditioned)
        logits = self.network([tokens.new_zeros(1, len(text) - 1), tokens[None]], conditioning)[1][0]
        return LossOutput(F.cross_entropy(logits.float(), tokens), {})

    def render_preview(self) -> None:
        """No preview: on a CPU, one image takes as long as the steps between two checkpoints."""


@torch.no_grad()
def _cache_features(data: Dataset, components: ControlARComponents, trainer: Trainer, name: str) -> list[Path]:
    """Write a file for each sample, with its image tokens and the features of its scene and captions."""
    paths = [trainer.directory / name / f"{index:08}.safetensors" for index in range(len(data))]
    indices = range(trainer.distributed.rank, len(data), trainer.distributed.world_size)
    progress_id = trainer.progress.add_task(name, total=len(indices), visible=bool(indices), metrics="")
    for index in indices:
        if not paths[index].exists():
            sample = resize_to_grid(data[index], components.architecture)
            color_map = render_color_map(sample.layers, data.classes)
            features = {"scene": compute_control_features(components.dino, color_map, components.transformer.grid)}
            for caption_index, caption in enumerate(sample.captions[:CAPTIONS_PER_SAMPLE]):
                features[f"text {caption_index}"] = torch.from_numpy(components.text_encoder.encode(caption))
            tokens = components.image_tokenizer.encode(images_to_tensor([sample.image], trainer.distributed.device))
            tensors = {key: tensor.bfloat16().cpu() for key, tensor in features.items()}
            write_bytes(paths[index], save({"tokens": tokens.flatten().cpu(), **tensors}))
        trainer.progress.advance(progress_id)
    trainer.distributed.barrier()
    return paths


def train_lora(
    data: Dataset, recipe: BaseConfig | None, base_directory: Path, stage_names: Sequence[str] | None, run: TrainingRun
) -> None:
    """See `train`. Classes that COCO lacks get colors of their own, which the LoRA learns."""
    if recipe or stage_names:
        raise ScenewrightError(f"{base_directory.name} is fine-tuned with LoRA, which has no presets and no stages")
    statistics = DatasetStatistics.from_dataset(data, run.distributed.device)
    stage = STAGE_CONFIG.with_micro_batches(run.micro_batches_per_step, run.distributed.world_size)
    base = ControlARComponents.load(base_directory, run.distributed.device)
    classes = extend_classes(base.classes, (data.classes[label] for label in statistics.labels))
    training, validation = split_dataset(remap_dataset_classes(data, classes), run.validation_size)
    fingerprint = compute_fingerprint(base.transformer.parameters())
    settings = {"recipe": stage.model_dump(mode="json"), "starting model": fingerprint, "data": statistics.digest}
    with run.open_trainer(settings) as trainer:
        paths = _cache_features(training, base, trainer, "tokens")
        validation_paths = _cache_features(validation, base, trainer, "held-out")
        base.text_encoder.unload()
        torch.manual_seed(run.seed)
        task = LoraTask(base, paths)
        totals = trainer.run_stage("lora", task, stage, run.build_budget(stage), validation_paths)
        history = (*base.config.history, run.build_stage_record("lora", *totals, training, validation))
        config = base.config.model_copy(update={"base_fingerprint": base.base_fingerprint, "history": history})
        weights = lora.concatenate_adapters(base.lora_weights, task.model.cpu().state_dict())
        scope = "The LoRA adapts the photo model to that data."
        card = format_model_card(DESCRIPTION, data.credit, scope, {"lora": task.model}, history)

        def save_lora() -> None:
            write_classes(classes, run.output_directory / CLASSES_FILE)
            save_model(run.output_directory, config, card, {Path(LORA_FILE).stem: weights}, torch.float32)

        run.save_on_main_process(save_lora)

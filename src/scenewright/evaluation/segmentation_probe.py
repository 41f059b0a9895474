"""The segmentation probe (`--judge`): a small head on frozen DINOv2, trained on real images only."""

import tempfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, Self

import numpy as np
import torch
from PIL import Image
from pydantic import BaseModel, ConfigDict, Field, PositiveInt
from rich.progress import Progress
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from scenewright.data.dataset import Sample
from scenewright.data.transforms import sample_crop_corner
from scenewright.errors import ScenewrightError, format_error, format_names
from scenewright.evaluation.feature_extractors import DinoFeatureExtractor
from scenewright.io.file_io import PathLike, parse_versioned_json, write_bytes
from scenewright.models.make_a_scene.panoptic_postprocessing import PanopticPrediction, postprocess_panoptic
from scenewright.networks.config import PatchMlpConfig
from scenewright.networks.preprocessing import images_to_tensor
from scenewright.networks.segmenter import OUTPUT_CELL_SIZE, PanopticHead
from scenewright.scene.attributes import build_attribute_vocabulary
from scenewright.scene.classes import ClassList, SceneClass
from scenewright.scene.layers import SegmentationMaps
from scenewright.training.distributed import create_accelerator
from scenewright.training.recipe import WARMUP_DECAY, StageConfig, build_muon_config
from scenewright.training.tasks.segmenter import build_segmenter_targets, compute_segmenter_loss
from scenewright.training.trainer import LossOutput, Trainer, TrainingBudget

PATCHES_PER_IMAGE = 576  # an instance of a sixth of the image's side then spans four patches
CROP_SIZE = 12  # in patches
HEAD = PatchMlpConfig(
    stride=OUTPUT_CELL_SIZE, width=192, fine_width=128, encoder_blocks=0, decoder_blocks=3, fine_blocks=1
)
STAGE = StageConfig(steps=1, time_budget_weight=1, micro_batch_size=16, optimizer=build_muon_config(4e-3, WARMUP_DECAY))
CROPS_PER_IMAGE = 24
INSTANCE_CROP_PROB = 0.85


class ProbeConfig(BaseModel):
    """`proxy_classes` are the values of the first attribute that occur with several labels, and so have no class."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    version: Literal[1] = 1
    dino: str
    width: PositiveInt
    classes: tuple[SceneClass, ...]
    labels: tuple[int, ...]
    attribute_vocabulary: Annotated[dict[str, tuple[str, ...]], Field(alias="traits")]
    proxy_classes: Annotated[frozenset[tuple[str, str]], Field(alias="stand_ins")]
    training_size: Annotated[int, Field(alias="pictures")]


class SegmentationProbe:
    def __init__(self, dino: DinoFeatureExtractor, config: ProbeConfig) -> None:
        self.dino, self.config, self.classes = dino, config, ClassList(config.classes)
        head = PanopticHead(HEAD, len(config.labels), config.attribute_vocabulary)
        self.network = nn.Sequential(nn.Linear(config.width, HEAD.fine_width), head).to(create_accelerator().device)

    @torch.no_grad()
    def predict(self, image: Image.Image) -> PanopticPrediction:
        logits, config = self.network(_extract_features(self.dino, image)[None]), self.config
        return postprocess_panoptic(logits, image.size, config.labels, config.attribute_vocabulary, self.classes)

    @classmethod
    def train(
        cls, samples: Sequence[Sample], classes: ClassList, dino: DinoFeatureExtractor, progress: Progress
    ) -> Self:
        images = (sample.image for sample in progress.track(samples, description="features"))
        features = [_extract_features(dino, image).half().cpu() for image in images]
        vocabulary = build_attribute_vocabulary(values for sample in samples for values in sample.attributes.values())
        kind_labels = defaultdict(set)
        for instance in (instance for sample in samples for instance in sample.get_metadata().instances):
            kind_labels[next(((name, instance.attributes.get(name)) for name in vocabulary), None)].add(instance.label)
        config = ProbeConfig.model_validate({
            "dino": dino.name,
            "width": features[0].shape[-1],
            "classes": classes.entries,
            "labels": sorted({label for sample in samples for label in sample.layers.count_class_pixels()}),
            "attribute_vocabulary": vocabulary | build_attribute_vocabulary(x.image_attributes for x in samples),
            "proxy_classes": [kind for kind, labels in kind_labels.items() if kind and kind[1] and len(labels) > 1],
            "training_size": len(samples),
        })  # fmt: skip
        torch.manual_seed(0)
        probe = cls(dino, config)
        with tempfile.TemporaryDirectory() as directory:
            budget = TrainingBudget(steps=-(-CROPS_PER_IMAGE * len(samples) // STAGE.micro_batch_size))
            task = _ProbeTask(probe, samples, features)
            Trainer(Path(directory), 0, progress).run_stage("judge", task, STAGE, budget)
        return probe

    def save(self, path: PathLike) -> None:
        weights = {key: weight.cpu().contiguous() for key, weight in self.network.state_dict().items()}
        write_bytes(path, save(weights, {"judge": self.config.model_dump_json()}))

    @classmethod
    def open(cls, path: PathLike, dino: DinoFeatureExtractor, classes: ClassList | None = None) -> Self:
        """With `classes`, the probe predicts labels of that list, which must name every class that it learned."""
        try:
            with safe_open(path, "pt") as file:
                fields = parse_versioned_json((file.metadata() or {})["judge"], 1, path)
                probe = cls(dino, ProbeConfig.model_validate(fields))
                probe.network.load_state_dict({key: file.get_tensor(key) for key in file.keys()})  # noqa: SIM118
        except (OSError, SafetensorError, KeyError, ValueError, RuntimeError) as error:
            raise ScenewrightError(f"{path} is not a judge: {format_error(error)}") from error
        if probe.config.dino != dino.name:
            raise ScenewrightError(f"{path} was trained on {probe.config.dino}, and not on {dino.name}")
        if classes and classes != probe.classes:
            names = [probe.classes[label].name for label in probe.config.labels]
            if missing := [name for name in names if name not in classes]:
                raise ScenewrightError(f"{path} was trained with another class list, which has {format_names(missing)}")
            fields = {"classes": classes.entries, "labels": tuple(map(classes.get_label, names))}
            probe.config, probe.classes = probe.config.model_copy(update=fields), classes
        return probe


def _extract_features(dino: DinoFeatureExtractor, image: Image.Image) -> Tensor:
    """Return [h, w, D]. DINOv2 features barely encode color, so each patch also gets its downsampled pixels."""
    scale = (PATCHES_PER_IMAGE / (image.width * image.height)) ** 0.5
    rows, columns = (max(CROP_SIZE, round(side * scale)) for side in (image.height, image.width))
    patches = dino.extract_patch_features(image, rows, columns)
    thumbnail = image.resize((columns * OUTPUT_CELL_SIZE, rows * OUTPUT_CELL_SIZE), Image.Resampling.BOX)
    pixels = nn.PixelUnshuffle(OUTPUT_CELL_SIZE)(images_to_tensor([thumbnail], patches.device))[0]
    return torch.cat([patches / patches.std(), 2 * pixels.permute(1, 2, 0)], -1)


class _ProbeExample(NamedTuple):
    features: Tensor
    targets: Tensor
    layers: SegmentationMaps  # one pixel per patch


class _ProbeTask:
    def __init__(self, probe: SegmentationProbe, samples: Sequence[Sample], features: list[Tensor]) -> None:
        self.model, self.data = probe.network, list[_ProbeExample]()
        for sample, patches in zip(samples, features, strict=True):
            grid = patches.shape[0], patches.shape[1]
            targets = build_segmenter_targets(sample, grid, probe.config.labels, probe.config.attribute_vocabulary)
            self.data.append(_ProbeExample(patches, torch.from_numpy(targets), sample.layers.resize(grid[1], grid[0])))

    def load_batch(self, data: list[_ProbeExample], rng: np.random.Generator) -> list[Tensor]:
        crops = []
        for index in rng.integers(len(data), size=STAGE.micro_batch_size):
            features, targets, layers = data[index]
            top, left = sample_crop_corner(layers, CROP_SIZE, 1, rng.random() < INSTANCE_CROP_PROB, rng)
            y, x, side = (value * OUTPUT_CELL_SIZE for value in (top, left, CROP_SIZE))
            window = features[top : top + CROP_SIZE, left : left + CROP_SIZE].float()
            crops.append((window, targets[:, y : y + side, x : x + side]))
        return [torch.stack(tensors) for tensors in zip(*crops, strict=True)]

    def compute_loss(self, batch: list[Tensor], rng: np.random.Generator, progress: float) -> LossOutput:
        features, targets = (tensor.to(create_accelerator().device) for tensor in batch)
        return compute_segmenter_loss(self.model(features), targets)

    def render_preview(self) -> None:
        """No preview: the trainer's directory is temporary."""

"""The transformer's main stage and its fine-tuning for classifier-free guidance (sections 3.6 and 3.7)."""

import warnings
from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from scenewright.data.dataset import Dataset
from scenewright.data.transforms import load_preview_samples
from scenewright.errors import ScenewrightWarning
from scenewright.io.image_grid import make_image_grid
from scenewright.models.inpainting import compute_inpainting_order
from scenewright.models.make_a_scene.components import MakeASceneComponents
from scenewright.models.make_a_scene.pipeline import MakeAScenePipeline
from scenewright.networks.config import GridShape
from scenewright.networks.transfer import copy_to_device
from scenewright.scene.layers import Array
from scenewright.scene.scene import Scene
from scenewright.text.base import PAD_TOKEN_ID
from scenewright.training import tokenization
from scenewright.training.recipe import TransformerStageConfig
from scenewright.training.throughput import count_training_flops
from scenewright.training.token_cache import TokenDataset
from scenewright.training.tokenization import EXACT_SCENE_INDEX, SKETCH_SCENE_INDEX, PreparedBatch, TokenBatch
from scenewright.training.trainer import LossOutput

PREVIEW_COUNT = 3
IGNORE_INDEX = -1
CPU_LOSS_CHUNK_SIZE = 256  # rows of logits, so that their float32 copy fits the CPU cache
INPAINTING_SIDE_RANGE = (0.2, 0.7)
SCENE_DROPOUT_PROB = 0.7  # of the samples without text; the others teach an empty prompt with a scene
MASKED_TOKEN_FRACTION = 0.9  # of the image tokens of a sample with token masking

TokenSource = TokenDataset | tokenization.OnlineTokenDataset
Batches = list[TokenBatch | PreparedBatch]


def compute_sequence_loss(logits: Sequence[Tensor], tokens: Sequence[Tensor], weights: Sequence[float]) -> LossOutput:
    """Return the weighted mean of the text, scene and image cross-entropies (A.3), ignoring padding."""
    losses = {}
    for name, scores, targets in zip(("text", "scene", "image"), logits, tokens, strict=True):
        ignored = PAD_TOKEN_ID if name == "text" else IGNORE_INDEX
        size = CPU_LOSS_CHUNK_SIZE if targets.is_cpu else max(1, targets.numel())
        chunks = zip(scores.flatten(0, -2).split(size), targets.flatten().split(size), strict=True)
        sums = [F.cross_entropy(chunk.float(), ids, ignore_index=ignored, reduction="sum") for chunk, ids in chunks]
        losses[name] = torch.stack(sums).sum() / (targets != ignored).sum().clamp(min=1)
    weighted = [weight * loss for weight, loss in zip(weights, losses.values(), strict=True)]
    return LossOutput(torch.stack(weighted).sum() / sum(weights), losses)


def drop_text(text: Tensor, probability: float, rng: np.random.Generator) -> Tensor:
    """Replace each row of the [B, T] token IDs with padding, with the given `probability`."""
    return text.masked_fill(torch.from_numpy(rng.random((len(text), 1)) < probability), PAD_TOKEN_ID)


class TransformerTask:
    def __init__(
        self, components: MakeASceneComponents, stage: TransformerStageConfig, data: TokenSource, samples: Dataset
    ) -> None:
        self.model = components.transformer
        self.model.body.activation_checkpointing = stage.activation_checkpointing
        self.components, self.stage, self.data, self.samples = components, stage, data, samples

    def load_batch(self, data: TokenSource, rng: np.random.Generator) -> Batches:
        """Return the full batch and, with `scene_batch`, one whose image tokens are not used."""
        sizes = self.stage.micro_batch_size, self.stage.scene_batch
        return [data.sample_batch(size, rng, balance_classes=self.stage.balance_classes) for size in sizes if size]

    def compute_loss(self, batch: Batches, rng: np.random.Generator, progress: float) -> LossOutput:
        stage, encode = self.stage, tokenization.encode_batch
        encoded = [encode(item, self.components) if isinstance(item, PreparedBatch) else item for item in batch]
        logits, tokens = self._predict_logits(encoded[0], rng, with_image=True)
        flops = count_training_flops(self.model, logits)
        if stage.scene_batch:
            extra_logits, extra_tokens = self._predict_logits(encoded[1], rng, with_image=False)
            flops += count_training_flops(self.model, extra_logits)
            for index in range(2):  # flattened, since the two batches may have different grids
                logits[index] = torch.cat([logits[index].flatten(0, 1), extra_logits[index].flatten(0, 1)])
                tokens[index] = torch.cat([tokens[index].flatten(), extra_tokens[index].flatten()])
        loss = compute_sequence_loss(logits, tokens, (stage.text_weight, stage.scene_weight, stage.image_weight))
        return LossOutput(loss.total, loss.metrics | {"flops": torch.tensor(float(flops))})

    def _copy_to_device(self, values: Tensor | Array) -> Tensor:
        return copy_to_device(torch.as_tensor(values), self.components.device)

    def _predict_logits(
        self, batch: TokenBatch, rng: np.random.Generator, with_image: bool
    ) -> tuple[list[Tensor], list[Tensor]]:
        """Return the logits and the targets of each segment of the sequence."""
        stage, network, upload, count = self.stage, self.model, self._copy_to_device, len(batch.text)
        rows, grid = range(count), (batch.image.shape[1], batch.image.shape[2])
        captions = batch.text[rows, rng.integers(tokenization.CAPTIONS_PER_SAMPLE, size=count)]
        captions = drop_text(captions, stage.text_dropout_prob, rng)
        text = upload(captions).long()
        is_sketch = rng.random(count) < stage.sketch_prob
        partial_scenes = [
            self._sample_partial_scene(batch.maps[row, SKETCH_SCENE_INDEX], is_sketch[row], rng) for row in rows
        ]
        scenes = upload(batch.scene).long()
        scene = torch.where(upload(is_sketch)[:, None], scenes[:, SKETCH_SCENE_INDEX], scenes[:, EXACT_SCENE_INDEX])
        conditioning = [network.build_text_conditioning(count)]
        conditioning.append(network.build_scene_conditioning(grid, upload(torch.stack(partial_scenes)), text))
        if not with_image:
            return network([text, scene], conditioning), [text, scene]

        # VQ-SEG blurs a sampled scene, so exact scene tokens must also be paired with sketch features.
        use_sketch_map = (is_sketch | (rng.random(count) < stage.sketch_prob)) & network.architecture.use_instance_masks
        maps = batch.maps[rows, np.where(use_sketch_map, SKETCH_SCENE_INDEX, EXACT_SCENE_INDEX)]
        token_grids, known_tokens = upload(batch.image), None
        if rng.random() < stage.inpainting_prob:
            known_tokens = token_grids.masked_fill(upload(_sample_inpainting_masks(count, grid, rng)), -1)
        image, order = token_grids.flatten(1).long(), None
        if use_joint_guidance := network.architecture.use_joint_guidance:
            has_no_text = (captions == PAD_TOKEN_ID).all(1).numpy()
            maps[torch.from_numpy(has_no_text & (rng.random(count) < SCENE_DROPOUT_PROB))] = -1
        features = network.build_image_conditioning(upload(maps), batch.boxes, known_tokens)
        features = network.add_text_features(features, text) if use_joint_guidance else features
        is_target = torch.ones_like(image, dtype=torch.bool) if known_tokens is None else known_tokens.flatten(1) < 0
        if known_tokens is not None:  # the masked region comes last, so that it attends to all known tokens
            order = compute_inpainting_order(is_target)
        elif rng.random() < stage.window_crop_prob:
            order = upload(torch.stack([self._sample_window(boxes[:, :, 0, 0], rng) for boxes in batch.boxes]))
        if order is not None:
            image, is_target = image.gather(1, order), is_target.gather(1, order)
            features = features.select_positions(order)
        mask_probs = MASKED_TOKEN_FRACTION * (rng.random((count, 1)) < stage.token_masking_prob)
        masked = upload(rng.random(image.shape) < mask_probs) & is_target
        logits = network([text, scene, image], [*conditioning, features], masked)
        return logits, [text, scene, image.masked_fill(~is_target, IGNORE_INDEX)]

    def _sample_partial_scene(self, sketch: Tensor, is_sketch: bool, rng: np.random.Generator) -> Tensor:
        """Simulate user input: keep nothing of the [H, W, 4] sketch, its things, some classes or a region."""
        config, classes = self.components.config, sketch[..., 0].numpy()
        kind = rng.choice(["things", "classes", "part", "none"], p=[0.55, 0.15, 0.15, 0.15]) if is_sketch else "none"
        visible = np.full(classes.shape, kind == "part")
        if kind == "things":
            visible = np.isin(np.array(config.labels)[classes], config.thing_labels)
        elif kind == "classes":
            visible = (rng.random(len(config.labels)) < 0.6)[classes]
        elif kind == "part":
            visible[_sample_rectangle((classes.shape[0], classes.shape[1]), rng)] = False
        return sketch.masked_fill(torch.from_numpy(~visible)[..., None], -1)

    def _sample_window(self, boxes: Tensor, rng: np.random.Generator) -> Tensor:
        """Return the raster indices of a square window, usually centered on an instance, where the loss is highest."""
        limits = np.array(boxes.shape) - self.stage.window
        top, left = rng.integers(limits + 1)
        if rng.random() < 0.8 and len(box_cells := np.argwhere(boxes.numpy())):
            top, left = (rng.choice(box_cells) - self.stage.window // 2).clip(0, limits)
        positions = torch.arange(boxes.numel()).view(boxes.shape)
        return positions[top : top + self.stage.window, left : left + self.stage.window].flatten()

    def render_preview(self) -> Image.Image:
        """Return rows of real images, images generated from scene and caption, and images from the caption alone."""
        model = MakeAScenePipeline.from_components(self.components, "preview")
        samples = load_preview_samples(self.samples, self.components.config.architecture)[:PREVIEW_COUNT]
        texts, seeds = [sample.captions[0] for sample in samples], [*range(len(samples))]
        scenes = [*(Scene(sample.layers, self.samples.classes) for sample in samples), *[None] * len(samples)]
        with warnings.catch_warnings(action="ignore", category=ScenewrightWarning):
            images = [output.image for output in model.generate_batch(2 * texts, scenes=scenes, seeds=2 * seeds)]
        return make_image_grid([[sample.image, *images[index :: len(samples)]] for index, sample in enumerate(samples)])


def _sample_inpainting_masks(count: int, grid: GridShape, rng: np.random.Generator) -> Array:
    """Return [count, h, w] masks of one or two rectangles each, as when an instance is added or moved."""
    masks = np.zeros((count, *grid), bool)
    for mask in masks:
        for _ in range(rng.integers(1, 3)):
            mask[_sample_rectangle(grid, rng, INPAINTING_SIDE_RANGE)] = True
    return masks


def _sample_rectangle(
    shape: GridShape, rng: np.random.Generator, side_range: tuple[float, float] = (0.3, 0.9)
) -> tuple[slice, slice]:
    """Sample a rectangle whose sides are fractions of `shape` within `side_range`. It often touches the border."""
    height, width = size = np.ceil(rng.uniform(*side_range, 2) * shape).astype(int)
    top, left = (rng.integers(shape) - size // 2).clip(0, shape - size)
    return slice(top, top + height), slice(left, left + width)

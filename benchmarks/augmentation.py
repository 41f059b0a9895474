"""Measures whether generated images improve a small segmenter: python -m benchmarks.augmentation --help

The segmenter trains on 100 real images, and on those plus images generated for their masks. Both get the same steps,
augmentation and initial weights. They are tested on real images that the generator was not trained on.
"""

import argparse
import shutil
import statistics
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor, nn

from scenewright.data.dataset import Sample
from scenewright.data.folder import Folder
from scenewright.data.subsets import remap_dataset_classes
from scenewright.data.transforms import augment_photo
from scenewright.evaluation.evaluate import find_training_samples
from scenewright.evaluation.instance_metrics import MeanIoU
from scenewright.models.loading import load_scene_pipeline
from scenewright.models.mask_synthesis import generate_from_masks
from scenewright.networks.preprocessing import images_to_tensor
from scenewright.scene.classes import IGNORE_LABEL

INPUT_SIZE = (96, 72)  # width and height
STORED_HEIGHT = 108  # of a training image, from which crops of `INPUT_SIZE` are taken
BATCH_SIZE = 16
LEARNING_RATE = 6e-3
WEIGHT_DECAY = 0.05
MAX_TEST_COUNT = 300
DEVICE = torch.device("cpu")


def build_block(inputs: int, outputs: int, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, 3, stride, dilation, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


class SmallSegmenter(nn.Module):
    """A dilated convolutional network with one skip connection, without pretrained weights."""

    def __init__(self, class_count: int) -> None:
        super().__init__()
        self.stem = nn.Sequential(build_block(4, 24, 2), build_block(24, 48, 2), build_block(48, 48))
        self.context = nn.Sequential(
            build_block(48, 80, 2), build_block(80, 80, 1, 2), build_block(80, 80, 1, 4), nn.Conv2d(80, 48, 1)
        )
        self.head = nn.Sequential(build_block(48, 48), nn.Conv2d(48, class_count, 1))

    def forward(self, images: Tensor) -> Tensor:
        """[B, 3, H, W] to [B, classes, H / 4, W / 4]. Each pixel's row is a fourth input channel."""
        rows = torch.linspace(-1, 1, images.shape[2])[:, None].expand_as(images[:, :1])
        features = self.stem(torch.cat([images, rows], 1).contiguous(memory_format=torch.channels_last))
        return self.head(features + F.interpolate(self.context(features), features.shape[2:], mode="bilinear"))


def shrink_sample(sample: Sample) -> Sample:
    return sample.resize_and_center_crop(sample.image.width * STORED_HEIGHT // sample.image.height, STORED_HEIGHT)


def train_segmenter(sources: Sequence[Sequence[Sample]], class_count: int, steps: int, seed: int) -> SmallSegmenter:
    """Each of `sources` fills an equal share of every batch."""
    torch.manual_seed(seed)
    network, rng = SmallSegmenter(class_count), np.random.default_rng(seed)
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, LEARNING_RATE, steps, pct_start=0.15)
    for _ in range(steps):
        samples = [source[i] for source in sources for i in rng.integers(len(source), size=BATCH_SIZE // len(sources))]
        crops = [augment_photo(sample, INPUT_SIZE, rng) for sample in samples]
        logits = network(images_to_tensor([crop.image for crop in crops], DEVICE))
        labels = np.stack([crop.layers.resize(logits.shape[3], logits.shape[2]).labels for crop in crops])
        F.cross_entropy(logits, torch.from_numpy(labels).long(), ignore_index=IGNORE_LABEL).backward()
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
    return network.eval()


@torch.no_grad()
def compute_mean_iou(network: SmallSegmenter, samples: Sequence[Sample]) -> float:
    """Return the mIoU in percent, at the resolution of the masks."""
    iou = MeanIoU()
    for sample in samples:
        logits = network(images_to_tensor([sample.image.resize(INPUT_SIZE, Image.Resampling.LANCZOS)], DEVICE))
        prediction = F.interpolate(logits, sample.layers.labels.shape, mode="bilinear")[0].argmax(0)
        iou.add(prediction.numpy(), sample.layers.labels)
    return 100 * (iou.compute_mean() or 0)


def select_evenly(indices: Sequence[int], count: int) -> list[int]:
    count = min(count, len(indices))
    return [indices[position * len(indices) // count] for position in range(count)]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.augmentation", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("data", type=Path, help="a directory of images and class masks")
    parser.add_argument("--classes", required=True, help="its class list")
    parser.add_argument("--model", required=True, help="a model that was fine-tuned on part of the data")
    parser.add_argument("-o", "--output", type=Path, required=True, help="keeps the generated images for later runs")
    parser.add_argument("--real", type=int, default=100, help="real training images")
    parser.add_argument("--per-mask", type=int, default=3, help="generated images for each of their masks")
    parser.add_argument("--steps", type=int, default=600, help="of each segmenter")
    parser.add_argument("--seeds", type=int, default=3, help="segmenters of each kind")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    data, model = Folder(arguments.data, arguments.classes), load_scene_pipeline(arguments.model)
    is_training = find_training_samples(model, data)
    if is_training.all() or not is_training.any():
        raise SystemExit(
            f"the model must be trained on part of the data, got {is_training.sum()} of {len(data)} images"
        )
    real_indices = select_evenly(np.flatnonzero(is_training).tolist(), arguments.real)
    test_indices = select_evenly(np.flatnonzero(~is_training).tolist(), MAX_TEST_COUNT)

    mask_directory, output = arguments.output / "masks", arguments.output / "generated"
    mask_directory.mkdir(parents=True, exist_ok=True)
    for index in real_indices:
        mask = Path(data.list_label_files(index)[0])
        shutil.copyfile(mask, mask_directory / f"{index}{mask.suffix}")
    generate_from_masks(model, mask_directory, output, classes=arguments.classes, count=arguments.per_mask)
    generated_data = remap_dataset_classes(Folder(output), data.classes)
    if len(generated_data) != len(real_indices) * arguments.per_mask:
        raise SystemExit(f"{arguments.output} has the images of other settings; choose another directory")

    real, test = [shrink_sample(data[index]) for index in real_indices], [data[index] for index in test_indices]
    generated = [shrink_sample(generated_data[index]) for index in range(len(generated_data))]
    print(f"The generator was trained on {is_training.sum()} of these images. mIoU on {len(test)} others:\n")
    print(f"| Seed | {len(real)} real | With {len(generated)} generated | Gain |\n|---|---|---|---|")
    rows = []
    for seed in range(arguments.seeds):
        sources = [real], [real, generated]
        networks = (train_segmenter(source, len(data.classes), arguments.steps, seed) for source in sources)
        baseline, augmented = (compute_mean_iou(network, test) for network in networks)
        rows.append((baseline, augmented, augmented - baseline))
        print(f"| {seed} | {baseline:.1f} | {augmented:.1f} | {augmented - baseline:+.1f} |", flush=True)
    if len(rows) > 1:
        cells = (
            f"{statistics.mean(column):.1f} ± {statistics.stdev(column):.1f}" for column in zip(*rows, strict=True)
        )
        print(f"| Mean ± standard deviation | {' | '.join(cells)} |")
    print(f"\n{time.process_time() / 60:.1f} CPU minutes")


if __name__ == "__main__":
    main()

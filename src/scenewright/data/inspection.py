"""The report and the overlay grid of `data inspect`."""

import os
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import PurePath

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from scenewright.data.dataset import Sample
from scenewright.data.folder import Folder
from scenewright.scene.classes import ClassList
from scenewright.scene.scene import Scene

AREA_SAMPLE_COUNT = 1000  # evenly spaced images over which class areas are measured
MAX_SHOWN_CAPTIONS = 2  # of each image, in the text report
GRID_COLUMNS, GRID_IMAGE_COUNT, TILE_SIZE, TEXT_HEIGHT = 4, 16, (320, 240), 30


@dataclass(frozen=True)
class ClassStatistics:
    thing: bool
    pictures: int
    share: float


@dataclass(frozen=True)
class SampleReport:
    image: str
    label_files: list[str]
    captions: tuple[str, ...]


@dataclass(frozen=True)
class DatasetReport:
    """Field names are the keys of `--json`. `found` counts the images that have each kind of annotation."""

    pictures: int
    found: dict[str, int]
    splits: dict[str, int]
    classes: dict[str, ClassStatistics]
    problems: list[str]
    ignored: list[str]
    samples: list[SampleReport]

    def format_lines(self) -> list[str]:
        lines = [f"{self.pictures:,} images", *(f"{count:>9,}  with {kind}" for kind, count in self.found.items())]
        lines += [f"{count:>9,}  in the {name} split" for name, count in self.splits.items()]
        lines += ["", "   Area    Images  Class"]
        for name, stats in self.classes.items():
            lines.append(f"{stats.share:7.1%}  {stats.pictures:8,}  {name}{' (thing)' * stats.thing}")
        lines += [f"{max(0, 1 - sum(stats.share for stats in self.classes.values())):7.1%}  {'':8}  (unlabelled)", ""]
        indices = _get_spaced_indices(len(self.samples), GRID_IMAGE_COUNT)
        lines.append(f"Label files and captions of {len(indices)} images (--json has all):")
        for sample in (self.samples[index] for index in indices):
            captions = [f'"{caption}"' for caption in sample.captions[:MAX_SHOWN_CAPTIONS]]
            captions += [f"({len(sample.captions)} captions in all)"] * (len(sample.captions) > len(captions))
            lines += [f"  {sample.image}", *(f"    {line}" for line in (*sample.label_files, *captions))]
        lines += ["", f"Ignored: {len(self.ignored) or 'none'}", *_group_paths(self.ignored), ""]
        return [*lines, f"Problems: {len(self.problems) or 'none'}", *(f"  {problem}" for problem in self.problems)]


def _group_paths(paths: list[str]) -> list[str]:
    """Return one line for the files of each directory and suffix."""
    groups = defaultdict[tuple[str, str], list[str]](list)
    for path in paths:
        groups[os.path.dirname(path), PurePath(path).suffix].append(path)
    return [f"  {group[0]}" + f" and {len(group) - 1:,} more like it" * (len(group) > 1) for group in groups.values()]


def _get_spaced_indices(total: int, count: int) -> list[int]:
    return np.unique(np.linspace(0, total - 1, min(total, count)).round().astype(int)).tolist()


def inspect_dataset(data: Folder) -> DatasetReport:
    counts = Counter(label for index in range(len(data)) for label in data.get_metadata(index).labels)
    fractions, indices = np.zeros(len(data.classes)), _get_spaced_indices(len(data), AREA_SAMPLE_COUNT)
    for layers in (data[index].layers for index in indices):
        for label, area in layers.count_class_pixels().items():
            fractions[label] += area / layers.labels.size / len(indices)
    classes = {
        data.classes[label].name: ClassStatistics(data.classes[label].thing, counts[label], float(fractions[label]))
        for label in sorted(counts, key=lambda label: -fractions[label])
    }
    samples = [
        SampleReport(data.get_name(index), data.list_label_files(index), data.get_metadata(index).captions)
        for index in range(len(data))
    ]
    annotation_counts = dict(data.annotation_counts.most_common())
    splits = {name: len(indices) for name, indices in data.read_splits().items() if len(indices)}
    return DatasetReport(len(data), annotation_counts, splits, classes, data.problems, data.ignored_files, samples)


def render_overlay(sample: Sample, classes: ClassList) -> Image.Image:
    """Blend the image with its class colors, outline each instance and part, and name the largest classes."""
    image = ImageOps.contain(sample.image, TILE_SIZE)
    layers = sample.layers.resize(*image.size)
    image = Image.blend(image, Scene(layers, classes).image, 0.5)
    draw = ImageDraw.Draw(image)
    draw.bitmap((0, 0), Image.fromarray(layers.edges()), "white")
    for label in sorted(areas := layers.count_class_pixels(), key=lambda label: -areas[label])[:8]:
        pixels = np.argwhere(layers.labels == label)
        y, x = pixels[np.abs(pixels - np.median(pixels, 0)).sum(1).argmin()].tolist()
        draw.text((x, y), classes[label].name, "white", anchor="mm", stroke_width=2, stroke_fill="black")
    return image


def render_overlay_grid(data: Folder) -> Image.Image:
    indices = _get_spaced_indices(len(data), GRID_IMAGE_COUNT)
    width, height = TILE_SIZE[0] + 4, TILE_SIZE[1] + TEXT_HEIGHT
    rows, columns = -(-len(indices) // GRID_COLUMNS), min(GRID_COLUMNS, len(indices))
    grid = Image.new("RGB", (columns * width, rows * height), "white")
    for position, index in enumerate(indices):
        sample, tile = data[index], Image.new("RGB", (TILE_SIZE[0], height), "white")
        tile.paste(overlay := render_overlay(sample, data.classes))
        text = f"{PurePath(data.get_name(index)).name[:80]}\n{sample.captions[0][:80]}"
        ImageDraw.Draw(tile).text((0, overlay.height + 1), text, "black", spacing=1)
        grid.paste(tile, (position % columns * width, position // columns * height))
    return grid

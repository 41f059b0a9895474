"""Pairs of images that differ in one instance, captioned with a list of nouns (Homemade DALL·E, section 4.1)."""

from collections.abc import Iterator
from pathlib import Path
from random import Random

from PIL import Image

from scenewright.data.pairs import PairedDataset
from scenewright.data.storybook.background_sampling import choose_weighted, sample_landscape, sample_stuff_regions
from scenewright.data.storybook.catalog import ASSETS, CELL_SIZE, DEFAULT_COUNT, InstanceSpec, SpriteAttributes
from scenewright.data.storybook.world import SampleSpec, Storybook
from scenewright.scene.instance_geometry import fit_extent

NOUNS = ("dog", "cow", "elephant", "giraffe", "bird", "car", "bus", "tractor", "house", "castle", "apple", "umbrella")
SIZES = (7, 10)  # in cells; large, because the autoencoder downsamples the image
DISTRACTOR_SIZE = 5
FILL = 0.95  # of the square; the remainder leaves room for a shadow
DISTRACTOR_PROBABILITY = 0.6  # of a second instance, which an edit must preserve, if there is space


def find_square(instance: InstanceSpec) -> tuple[int, int, int]:
    """Return the top, left and side, in cells, of the square into which `instance` was fitted."""
    size = round(instance.extent / FILL / CELL_SIZE)
    return round(instance.bottom / CELL_SIZE - FILL * size), round(instance.center_x / CELL_SIZE - size / 2), size


class SwapPairsDataset(Storybook):
    """With `swapped`, the first instance of each sample has a different noun."""

    def __init__(self, count: int, seed: int = 0, art: Path | None = None, swapped: bool = False) -> None:
        super().__init__(count, seed, art)
        self._swapped = swapped

    def _build_instance(self, noun: str, top: int, left: int, size: int) -> InstanceSpec:
        """Fit the sprite into a square, which is given in cells, centered and near its bottom."""
        attributes, extent = SpriteAttributes(noun, ASSETS[noun].color), FILL * size * CELL_SIZE
        width, height = fit_extent(extent, self.sprite_renderer.get_aspect_ratio(attributes))
        corner = round(top * CELL_SIZE + extent - height), round((left + size / 2) * CELL_SIZE - width / 2)
        return InstanceSpec(ASSETS[noun].classes[0], attributes, *corner, height, width)

    def get_sample_spec(self, index: int) -> SampleSpec:
        if not 0 <= index < len(self):
            raise IndexError(index)
        rng = Random(f"swap {self._seed} {index}")
        while (background := sample_landscape(rng)).rows != background.columns or background.patchwork:
            pass
        *nouns, distractor = sorted(NOUNS, key=lambda _: rng.random())[:3]
        size, side = choose_weighted(rng, SIZES), background.rows
        top = choose_weighted(rng, range(max(0, side - size - 4), side - size + 1))
        left = choose_weighted(rng, range(side - size + 1))
        instances = [self._build_instance(nouns[self._swapped], top, left, size)]
        free_lefts = [x for x in range(side - DISTRACTOR_SIZE + 1) if x + DISTRACTOR_SIZE <= left or x >= left + size]
        if free_lefts and rng.random() < DISTRACTOR_PROBABILITY:
            top, left = side - DISTRACTOR_SIZE - 1, choose_weighted(rng, free_lefts)
            instances.append(self._build_instance(distractor, top, left, DISTRACTOR_SIZE))
        return SampleSpec(background, sample_stuff_regions(background, rng), instances)

    def render_alternatives(self, index: int) -> Iterator[tuple[str, Image.Image]]:
        """Yield sample `index` with each of NOUNS as its first instance."""
        spec = self.get_sample_spec(index)
        first, *others = spec.instances
        top, left, size = find_square(first)
        for noun in NOUNS:
            instances = [self._build_instance(noun, top, left, size), *others]
            yield noun, self._render_image(index, spec._replace(instances=instances), 1)[0]

    def _generate_captions(self, index: int, spec: SampleSpec) -> tuple[str, ...]:
        return (", ".join(instance.attributes.kind for instance in spec.instances),)


def build_swap_pairs(count: int = DEFAULT_COUNT, seed: int = 0, art: Path | None = None) -> PairedDataset:
    return PairedDataset(SwapPairsDataset(count, seed, art), SwapPairsDataset(count, seed, art, swapped=True))

"""`evaluate --generated`: scores any tool's images by the protocol that scores a model."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PurePath

from PIL import Image

from scenewright.data.dataset import Sample
from scenewright.data.folder import Folder
from scenewright.data.formats.file_names import normalize_stem
from scenewright.data.formats.listing import IMAGE_SUFFIXES, walk_files
from scenewright.data.images import load_image
from scenewright.data.subsets import Subset
from scenewright.data.transforms import resize_to_grid
from scenewright.errors import ScenewrightError, warn
from scenewright.evaluation.context import FeatureExtractorConfig, open_evaluation_context
from scenewright.io.file_io import PathLike
from scenewright.io.report import MAX_EXAMPLES, Example, Report
from scenewright.scene.scene import Scene
from scenewright.training.presets.common import SMALL_ARCHITECTURE

SOURCE_DESCRIPTION = "One image for each of {count} samples, paired by name and resized to its real image."


def evaluate_generated(
    directory: PathLike,
    data: Folder,
    *,
    count: int = 200,
    probe_image_count: int = 2000,
    probe_path: PathLike | None = None,
    extractor_config: FeatureExtractorConfig | None = None,
) -> Report:
    """Test on the first `count` samples of `data` that have an image in `directory`. See `evaluate` for the rest."""
    files = pair_generated_images(Path(directory), data)
    if len(files) < 2:
        raise ScenewrightError(
            f"{len(files)} images in {directory} have the name of an image or mask of the data set, such as"
            f" {PurePath(data.get_name(0)).name}, and a test needs at least 2"
        )
    order = sorted(range(len(data)), key=lambda index: index not in files)
    name, ordered = Path(directory).resolve().name, Subset(data, len(data), order.__getitem__)
    options = min(count, len(files)), probe_image_count, probe_path, extractor_config or FeatureExtractorConfig()
    # Every preset but the paper's has the grids of this architecture, so images are cropped as for those models.
    with open_evaluation_context(name, ordered, SMALL_ARCHITECTURE, *options, SOURCE_DESCRIPTION) as context:
        report, evaluator = context.report, context.generation_evaluator

        def load_pairs() -> Iterator[tuple[Sample, Image.Image]]:
            for index in context.progress.track(order[: context.count], description=name):
                real = data[index]
                image = load_image(files[index]).resize(real.image.size, Image.Resampling.LANCZOS)
                sample = resize_to_grid(real._replace(image=image), context.architecture)
                if len(report.examples) < MAX_EXAMPLES:
                    scene_image = Scene(sample.layers, data.classes).image
                    report.examples.append(Example("Generated images", files[index].name, scene_image, sample.image))
                yield sample, sample.image

        report.metrics += evaluator.compute_metrics("scene", "given the scene", load_pairs(), use_scenes=True)
        report.metrics += context.compute_baseline_metrics()
        report.metrics += evaluator.compute_class_metrics("scene")
        return report


def pair_generated_images(directory: Path, data: Folder) -> dict[int, Path]:
    """Return the image in `directory`, or in its `images/`, that has the stem of each sample's image or mask."""
    if not directory.is_dir():
        raise ScenewrightError(f"generated must be a directory, got {directory}")
    root = directory / "images" if (directory / "images").is_dir() else directory
    indices_by_stem, pairs, unpaired = defaultdict[str, set[int]](set), dict[int, Path](), []

    def list_paths(index: int) -> list[PurePath]:
        paths = map(PurePath, (data.get_name(index), *data.list_label_files(index)))
        return [path for path in paths if path.suffix.lower() in IMAGE_SUFFIXES]

    for index in range(len(data)):
        for path in list_paths(index):
            indices_by_stem[normalize_stem(path.stem)].add(index)
    for file in (file for file in walk_files(root) if file.suffix.lower() in IMAGE_SUFFIXES):
        indices = sorted(indices_by_stem.get(normalize_stem(file.stem), ()))
        if len(indices) > 1:  # a name that recurs in several directories or splits
            names = set(file.relative_to(root).parts[:-1])
            indices = [i for i in indices if any(names <= set(path.parts) for path in list_paths(i))] or indices
        if len(indices) > 1:
            choices = " or ".join(map(data.get_name, indices[:2]))
            raise ScenewrightError(f"{file} could be for {choices}; put it in a directory with the same name")
        if not indices:
            unpaired.append(file)
        elif pairs.setdefault(indices[0], file) != file:
            raise ScenewrightError(f"{pairs[indices[0]]} and {file} are both for {data.get_name(indices[0])}")
    if unpaired and pairs:
        warn(f"ignored {len(unpaired):,} images that have no sample's name, such as {unpaired[0]}")
    return pairs

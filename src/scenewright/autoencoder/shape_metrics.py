"""Generation and editing metrics on the nine shapes, measured with the geometric classifier."""

from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image
from scipy.stats import ks_2samp

from scenewright.autoencoder.pipeline import AutoencoderPipeline
from scenewright.autoencoder.shape_classifier import SHAPES, ShapePrediction, classify_shape
from scenewright.io.report import MAX_EXAMPLES, Example, Metric, Report

COLOR_TOLERANCE = 0.05  # of the range, in any channel of either color
CENTER_TOLERANCE = RADIUS_TOLERANCE = 0.02  # of the image width


def compute_shape_metrics(
    model: AutoencoderPipeline, images: Sequence[Image.Image], names: Sequence[str], report: Report
) -> Iterator[Metric]:
    """Evaluate on test `images` with ground-truth shape `names`, and add examples to `report`."""
    real, count = [classify_shape(image) for image in images], len(images)

    def classify_output(
        group: str, image: Image.Image, name: str, index: int, source: Image.Image | None = None
    ) -> ShapePrediction:
        prediction = classify_shape(image)
        if index < MAX_EXAMPLES:
            report.examples.append(Example(group, name, source, image, missed=prediction.name != name))
        return prediction

    sampled = [classify_output("Random latents", model.decode(model.latent(i), x), x, i) for i, x in enumerate(names)]
    correct, real_correct = (np.array([x.name or "" for x in group]) == np.array(names) for group in (sampled, real))
    yield Metric("random", "The correct shape from a random latent", correct.mean(), "%", count, real_correct.mean())
    for shape in SHAPES:
        if size := int((rows := np.equal(names, shape)).sum()):
            yield Metric(f"random_{shape}", f"  {shape}", correct[rows].mean(), "%", size, real_correct[rows].mean())
    yield from _compute_coverage(sampled, real)

    # The target of each shape cycles through the other eight.
    targets = [SHAPES[(SHAPES.index(name) + 1 + i // len(SHAPES) % 8) % len(SHAPES)] for i, name in enumerate(names)]
    outputs = (model.edit(model.extract(image), text=name).image for image, name in zip(images, targets, strict=True))
    edited = [classify_output("Changed shapes", image, targets[i], i, images[i]) for i, image in enumerate(outputs)]
    errors = np.abs(_stack_features(edited) - _stack_features(real))
    has_shape = np.array([x.name == target for x, target in zip(edited, targets, strict=True)])
    has_colors, has_radius = errors[:, :6].max(1) <= COLOR_TOLERANCE, errors[:, 8] <= RADIUS_TOLERANCE
    has_center = np.linalg.norm(errors[:, 6:8], axis=1) <= CENTER_TOLERANCE
    nearest = [prediction.nearest for prediction in edited]
    for key, label, outcomes in (
        ("changed", "An edit meets all four criteria", has_shape & has_colors & has_center & has_radius),
        ("changed_shape", "  the new shape", has_shape),
        ("changed_colours", f"  colours within {COLOR_TOLERANCE:.0%}", has_colors),
        ("changed_centre", f"  centre within {CENTER_TOLERANCE:.0%} of the width", has_center),
        ("changed_size", f"  radius within {RADIUS_TOLERANCE:.0%} of the width", has_radius),
        ("follows", "An edit, however blurred, is nearest to the new shape", np.equal(nearest, targets)),
        ("ignores", "An edit, however blurred, is nearest to the old shape", np.equal(nearest, names)),
    ):
        yield Metric(key, label, float(outcomes.mean()), "%", count)


def _stack_features(predictions: Sequence[ShapePrediction]) -> np.ndarray:
    """Return [N, 9]: fill color, background color, center and radius."""
    return np.array([[*x.fill, *x.background, *x.center, x.radius] for x in predictions])


def _compute_coverage(sampled: Sequence[ShapePrediction], real: Sequence[ShapePrediction]) -> Iterator[Metric]:
    """Yield 1 - the largest Kolmogorov-Smirnov statistic. The baseline compares two halves of the real images."""
    half = len(real) // 2
    reference, *subsets = map(_stack_features, (real[half:], sampled[:half], real[:half]))
    for key, columns in (("colours", slice(6)), ("places", slice(6, 8)), ("sizes", slice(8, 9))):
        value, baseline = (
            1 - float(ks_2samp(x[:, columns], reference[:, columns], method="asymp").statistic.max()) for x in subsets
        )
        yield Metric(f"cover_{key}", f"Random images match the data's {key}", value, "%", half, baseline)

"""`evaluate` for an autoencoder: reconstruction quality, and how strongly the output depends on the prompt."""

import math
from collections.abc import Iterator

import numpy as np
from PIL import Image

from scenewright.autoencoder.pipeline import AutoencoderPipeline
from scenewright.autoencoder.shape_classifier import SHAPES
from scenewright.autoencoder.shape_metrics import compute_shape_metrics
from scenewright.autoencoder.task import load_center_crop
from scenewright.data.dataset import Dataset
from scenewright.data.storybook.catalog import CELL_SIZE
from scenewright.data.storybook.swap_pairs import SwapPairsDataset, find_square
from scenewright.errors import ScenewrightError
from scenewright.io.report import MAX_EXAMPLES, Example, Metric, Report
from scenewright.scene.layers import Array

CHANGE_LABELS = {
    "by_text": "Change with another caption",
    "by_text_alone": "The same from a random latent",
    "by_latent": "Change with a random latent",
}
SWAP_LABELS = {"swap": "A new noun swaps a single object", "swap_beside": "A new noun swaps one of two objects"}


def evaluate_autoencoder(model: AutoencoderPipeline, data: Dataset, count: int, options: object = None) -> Report:
    """Evaluate on the first `count` samples. The `options` of `evaluate` apply only to models with scenes."""
    if (count := min(count, len(data))) < 2:
        raise ScenewrightError(f"an evaluation needs at least 2 images, got {count}")
    protocol = (
        f"{count} images; each image's index seeds one random latent. No re-ranking."
        " A change is the root mean square pixel difference, as a fraction of the range."
    )
    report, config = Report(model.name, protocol), model.components.config
    crops = [load_center_crop(data, index, config.architecture.size) for index in range(count)]
    captions = [crop.captions[0] for crop in crops]
    if set(captions) <= set(SHAPES) <= set(config.words):
        report.metrics += compute_shape_metrics(model, [data[index].image for index in range(count)], captions, report)
    if isinstance(data, SwapPairsDataset):
        report.metrics += _compute_swap_metrics(model, data, count, report)
    report.metrics += _compute_text_metrics(model, [crop.image for crop in crops], captions, report)
    return report


def _compute_mse(a: Image.Image | Array, b: Image.Image | Array) -> float:
    return float(np.square((np.asarray(a, np.float32) - np.asarray(b)) / 255).mean())


def _compute_text_metrics(
    model: AutoencoderPipeline, images: list[Image.Image], captions: list[str], report: Report
) -> Iterator[Metric]:
    """Decode each image's latent and a random latent, each with the image's caption and with a different caption."""
    errors, count = [], len(images)
    for index, (image, caption) in enumerate(zip(images, captions, strict=True)):
        other_caption = next((text for text in captions[index:] + captions[:index] if text != caption), caption)
        latents = model.encode(image, caption), model.latent(index)
        decoded, swapped, sampled, sampled_swapped = (
            model.decode(latent, text) for latent in latents for text in (caption, other_caption)
        )
        changes = (decoded, swapped), (sampled, sampled_swapped), (decoded, sampled)
        pairs = (decoded, image), (sampled, image), (sampled_swapped, image), *changes
        errors.append([_compute_mse(*pair) for pair in pairs])
        if index < MAX_EXAMPLES:
            report.examples.append(Example("Reconstructions", caption, image, decoded))
            report.examples.append(Example("The caption with a random latent", caption, image, sampled))
    reconstruction_mse, matched_mse, mismatched_mse, *change_mses = np.array(errors).T
    yield Metric("psnr", "PSNR of reconstructions", -10 * math.log10(reconstruction_mse.mean() + 1e-10), "dB", count)
    for (key, label), mse in zip(CHANGE_LABELS.items(), change_mses, strict=True):
        yield Metric(key, label, math.sqrt(mse.mean()), "%", count)
    win_rate = float(np.mean((matched_mse < mismatched_mse) + (matched_mse == mismatched_mse) / 2))
    yield Metric("text_helps", "From a random latent, the true caption has lower error", win_rate, "%", count)


def _compute_swap_metrics(
    model: AutoencoderPipeline, data: SwapPairsDataset, count: int, report: Report
) -> Iterator[Metric]:
    """A swap is correct if the instance's box is nearer to the new noun's ground truth than to any other noun's."""
    side, background_mses = model.components.config.architecture.size, []
    outcomes: dict[str, list[bool]] = {key: [] for key in SWAP_LABELS}
    for index in range(count):
        targets = {noun: x.resize((side, side), Image.Resampling.BOX) for noun, x in data.render_alternatives(index)}
        background, _, instances = data.get_sample_spec(index)
        old_noun, *other_nouns = (instance.attributes.kind for instance in instances)
        candidates = [noun for noun in targets if noun not in (old_noun, *other_nouns)]
        noun, source = candidates[index % len(candidates)], targets[old_noun]
        prompt = ", ".join([noun, *other_nouns])
        pixels = np.asarray(image := model.edit(model.extract(source), text=prompt).image)
        mask, scale, box = np.zeros((side, side), bool), side * CELL_SIZE / background.size[0], instances[0]
        top, left, size = (round(cells * scale) for cells in find_square(box))
        mask[top : top + size, left : left + size] = True
        nearest = min(targets, key=lambda name: _compute_mse(pixels[mask], np.asarray(targets[name])[mask]))
        outcomes["swap_beside" if other_nouns else "swap"].append(nearest == noun)
        background_mses.append(_compute_mse(pixels[~mask], np.asarray(source)[~mask]))
        if index < MAX_EXAMPLES:
            report.examples.append(Example("Swaps", prompt, source, image, missed=nearest != noun))
    yield from (Metric(key, SWAP_LABELS[key], float(np.mean(x)), "%", len(x)) for key, x in outcomes.items() if x)
    yield Metric("swap_rest", "PSNR outside the swapped box", -10 * math.log10(np.mean(background_mses)), "dB", count)

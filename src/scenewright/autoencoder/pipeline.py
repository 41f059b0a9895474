"""The autoencoder's pipeline: the prompt selects the content, and a latent encodes everything else."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from PIL import Image
from torch import Tensor

from scenewright.autoencoder.components import AutoencoderComponents
from scenewright.autoencoder.latent_optimization import optimize_code
from scenewright.autoencoder.neural_field import NeuralFieldAutoencoder
from scenewright.errors import ScenewrightError, warn
from scenewright.io.image_io import flatten_alpha
from scenewright.models.base import Pipeline
from scenewright.models.domain import has_two_colors
from scenewright.models.output import Picture
from scenewright.models.validation import Size, build_seed_range, check_prompt, check_size, check_type
from scenewright.networks.preprocessing import images_to_tensor, tensor_to_images
from scenewright.scene.classes import load_coco_classes
from scenewright.scene.layers import Array, SegmentationMaps
from scenewright.scene.scene import Scene

MAX_BLEND_COUNT = 1000
MAX_CANDIDATE_WORDS = 64  # searched for the one that describes an input image


class AutoencoderPipeline(Pipeline):
    """Implements the common `Pipeline` interface without scenes, masks or guidance."""

    def __init__(self, components: AutoencoderComponents, name: str) -> None:
        super().__init__(name, components.config, components.config.history)
        self.components, self._network = components, components.network
        self._architecture = components.config.architecture

    @classmethod
    def from_directory(cls, directory: Path, name: str, device: torch.device, engine: str | None) -> Self:
        if engine not in (None, "torch"):
            raise ScenewrightError(f"{name} runs only on the torch engine, got engine={engine!r}")
        return cls(AutoencoderComponents.load(directory, name).to(device), name)

    def get_info(self) -> dict[str, Any]:
        bert = self._architecture.text_encoder
        return {
            "name": self.name,
            "kind": self.components.config.kind,
            "sizes": [[self._architecture.size] * 2],
            "latent": self._architecture.latent_size,
            "parameters": sum(weight.numel() for weight in self._network.parameters()),
            **({"text_encoder": bert} if bert else {"words": [*self.components.config.words]}),
        }

    def generate_many(
        self,
        text: str,
        count: int,
        *,
        scene: Scene | None = None,
        seed: int | None = None,
        size: int | Size | None = None,
        guidance: float | None = None,
    ) -> Iterator[Picture]:
        """Yield the images that `generate` returns for `count` consecutive seeds, starting at `seed`."""
        self._reject_arguments(scene=scene, guidance=guidance)
        embedding, side = self._embed_prompt(text), self._resolve_side(size)
        if self.components.config.requires_encoded_latent:
            warn(f"{self.name} was not trained on random latents, so expect blobs or noise; it is made for `edit`")
        seeds = build_seed_range(seed, count)
        return (self._wrap_image(self._decode_latent(self.latent(x), embedding, side), text, x) for x in seeds)

    def edit(
        self,
        picture: Picture,
        *,
        text: str | None = None,
        scene: Scene | None = None,
        mask: Image.Image | None = None,
        seed: int | None = None,
        guidance: float | None = None,
    ) -> Picture:
        """Decode the image's latent with a new prompt. This is deterministic, so `seed` has no effect."""
        self._reject_arguments(scene=scene, mask=mask, guidance=guidance)
        check_type("picture", picture, Picture, "a Picture")
        if text is None:
            raise ScenewrightError(f"an edit with {self.name} needs a new text")
        (width, height), embedding = check_size(picture.image.size), self._embed_prompt(text)
        latent, side = self._encode_image(picture.image, embedding), max(width, height)
        square = self._decode_latent(latent, embedding, side)
        left, top = (side - width) // 2, (side - height) // 2
        return self._wrap_image(square.crop((left, top, left + width, top + height)), text, picture.seed)

    def extract(self, image: Image.Image) -> Picture:
        """Wrap an image for `edit`."""
        check_type("image", image, Image.Image, "a PIL image")
        return self._wrap_image(flatten_alpha(image), "", 0)

    def latent(self, seed: int | None = None) -> Array:
        """Return the random latent that `generate` uses for `seed`."""
        rng = np.random.default_rng(build_seed_range(seed)[0])
        noise = rng.standard_normal(self._architecture.latent_size, np.float32)
        return self._network.noise_to_latent(torch.from_numpy(noise)).numpy()

    def encode(self, image: Image.Image, text: str) -> Array:
        """Return the latent that best reconstructs `image` when decoded with `text`."""
        return self._encode_image(self.extract(image).image, self._embed_prompt(text))

    def decode(self, latent: ArrayLike, text: str, size: int | Size | None = None) -> Image.Image:
        return self._decode_latent(self._validate_latent(latent), self._embed_prompt(text), self._resolve_side(size))

    def blend(
        self,
        texts: tuple[str, str],
        latents: tuple[ArrayLike, ArrayLike],
        count: int = 7,
        size: int | Size | None = None,
    ) -> Iterator[Image.Image]:
        """Yield `count` images, interpolating linearly from the first prompt and latent to the second."""
        if not 2 <= count <= MAX_BLEND_COUNT:
            raise ScenewrightError(f"count must be from 2 to {MAX_BLEND_COUNT:,}, got {count}")
        (start, end), (start_text, end_text) = map(self._validate_latent, latents), map(self._embed_prompt, texts)
        side, weights = self._resolve_side(size), np.linspace(0, 1, count).tolist()
        return (self._decode_latent(start + t * (end - start), start_text.lerp(end_text, t), side) for t in weights)

    def _reject_arguments(self, **arguments: object) -> None:
        if unsupported := [name for name, value in arguments.items() if value is not None]:
            raise ScenewrightError(f"{self.name} is conditioned on text alone: it takes no {' or '.join(unsupported)}")

    def _resolve_side(self, size: int | Size | None) -> int:
        width, height = check_size(self._architecture.size if size is None else size)
        if width != height:
            raise ScenewrightError(f"{self.name} generates only square images, got size={width}x{height}")
        return width

    def _validate_latent(self, latent: ArrayLike) -> Array:
        try:
            values = np.asarray(latent, np.float32)
        except (TypeError, ValueError) as error:
            raise ScenewrightError(f"latent must be an array of numbers, got {type(latent).__name__}") from error
        if values.shape != (size := self._architecture.latent_size,) or not np.isfinite(values).all():
            raise ScenewrightError(f"latent must be {size:,} finite numbers, got an array of shape {values.shape}")
        return values

    @torch.no_grad()
    def _embed_prompt(self, text: str) -> Tensor:
        check_prompt(text)
        return self.components.embed_features(self.components.text_encoder.encode_prompt(text)[None])

    @torch.no_grad()
    def _encode_image(self, image: Image.Image, text: Tensor) -> Array:
        """A non-square image is padded by replicating its edges."""
        side = self._architecture.size
        width, height = (max(1, round(length * side / max(image.size))) for length in image.size)
        resized = np.asarray(image.convert("RGB").resize((width, height), Image.Resampling.BOX))
        padding = [((side - length) // 2, (side - length + 1) // 2) for length in (height, width)]
        padded = Image.fromarray(np.pad(resized, [*padding, (0, 0)], "edge"))
        square = images_to_tensor([padded], self.components.device)
        if not isinstance(self._network, NeuralFieldAutoencoder):
            return self._network.encode(square)[0].cpu().numpy()
        if not has_two_colors(image):  # this decoder has no others
            raise ScenewrightError(
                f"{self.name} reads only one flat shape on a plain background, and the image has more colors; use"
                " `--model storybook` for its illustrations, or `--model photo` for a photo"
            )
        words = self.components.config.words[:MAX_CANDIDATE_WORDS]
        candidates = torch.cat([text, self.components.embed_texts(words)]) if words else text
        return self._network.encode(square, text, optimize_code(self._network, square, candidates))[0].cpu().numpy()

    @torch.no_grad()
    def _decode_latent(self, latent: Array, text: Tensor, side: int) -> Image.Image:
        latents = torch.tensor(latent, device=self.components.device)[None]
        if isinstance(self._network, NeuralFieldAutoencoder):
            return tensor_to_images(self._network.decode(latents, text, side))[0]
        return tensor_to_images(self._network.decode(latents, text))[0].resize((side, side), Image.Resampling.LANCZOS)

    def _wrap_image(self, image: Image.Image, text: str, seed: int) -> Picture:
        return Picture(image, Scene(SegmentationMaps.blank(1, 1), load_coco_classes()), text, seed, 1.0, self.name, ())

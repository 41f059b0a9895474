"""The components of a Make-A-Scene model, and how their weights are saved and loaded."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import torch
from pydantic import TypeAdapter
from tokenizers import Tokenizer as Bpe
from torch import Tensor, nn

from scenewright.io.file_io import wrap_model_read_errors, write_bytes
from scenewright.models.make_a_scene.instance_conditioning import InstanceConditioner, create_instance_conditioner
from scenewright.models.model_directory import (
    BPE_FILE,
    CLASSES_FILE,
    CONFIG_FILE,
    SYNONYMS_FILE,
    WORDS_FILE,
    read_config_as,
    read_model_classes,
)
from scenewright.models.registry import get_model_kind, import_reference
from scenewright.models.state_dict import init_empty_weights, load_weights, save_model
from scenewright.networks.conditioning.class_map import ClassGuideEncoder, DecoderClassEncoder
from scenewright.networks.config import ConvBackboneConfig, GridShape, MakeASceneConfig, VqganConfig
from scenewright.networks.preprocessing import build_class_cells
from scenewright.networks.scene_transformer import SceneTransformer
from scenewright.networks.segmenter import Segmenter
from scenewright.networks.vq.model import VQModel
from scenewright.networks.vq.patch_mlp import Upsampler
from scenewright.networks.vq.refiner import Refiner
from scenewright.networks.vq.vqgan import VqganDecoder
from scenewright.scene.attributes import CanvasScene
from scenewright.scene.classes import ClassList, write_classes
from scenewright.scene.instance_geometry import InstanceGeometry
from scenewright.scene.layers import Array
from scenewright.text.bpe import BpeTextEncoder, BpeTokenizer

# VQ-SEG's initial output logit. Nearly all targets are 0, and learning that first would collapse the codebook.
SCENE_HEAD_BIAS_INIT = -5.0


def build_transformer(config: MakeASceneConfig) -> SceneTransformer:
    return SceneTransformer(config, create_instance_conditioner(config).build_transformer_encoder)


@dataclass(frozen=True)
class MakeASceneComponents:
    config: MakeASceneConfig
    classes: ClassList
    text_tokenizer: BpeTokenizer
    scene_tokenizer: VQModel
    image_tokenizer: VQModel
    transformer: SceneTransformer
    extensions: Mapping[str, nn.Module]  # the networks that the registry adds for this kind of model, by file stem
    decoder_instance_encoder: nn.Module | None
    decoder_class_encoder: DecoderClassEncoder | ClassGuideEncoder | None
    upsampler: Upsampler | None
    refiner: Refiner | None
    segmenter: Segmenter | None

    @classmethod
    def from_config(cls, config: MakeASceneConfig, classes: ClassList, text_tokenizer: BpeTokenizer) -> Self:
        """Build the networks with random weights."""
        architecture, spatial = config.architecture, config.architecture.spatial_conditioning
        scene_tokenizer = VQModel(architecture.scene_tokenizer, config.scene_channels)
        image_tokenizer = VQModel(architecture.image_tokenizer, 3)
        assert scene_tokenizer.decoder.head.bias is not None
        nn.init.constant_(scene_tokenizer.decoder.head.bias, SCENE_HEAD_BIAS_INIT)
        reference = get_model_kind(config).extensions
        extensions = import_reference(reference)(config) if reference else {}
        conditioner, backbone = create_instance_conditioner(config), architecture.image_tokenizer.backbone
        upsampler = instance_encoder = None
        class_encoder: DecoderClassEncoder | ClassGuideEncoder | None = None
        if not isinstance(backbone, VqganConfig):
            upsampler = Upsampler(backbone, architecture.upsampler) if architecture.upsampler else None
            width = image_tokenizer.decoder.stem.out_channels
            instance_encoder = conditioner.build_decoder_encoder(width)
            if spatial and spatial.decoder_scene:
                class_encoder = (
                    ClassGuideEncoder(len(config.labels), backbone)
                    if isinstance(backbone, ConvBackboneConfig) and backbone.guided_upsampling
                    else DecoderClassEncoder(config, width)
                )
        segmenter = Segmenter(config, architecture.segmenter) if architecture.segmenter else None
        transformer = build_transformer(config)
        refiner = Refiner(architecture.refiner) if architecture.refiner else None
        optional = extensions, instance_encoder, class_encoder, upsampler, refiner, segmenter
        return cls(config, classes, text_tokenizer, scene_tokenizer, image_tokenizer, transformer, *optional)

    @property
    def text_encoder(self) -> BpeTextEncoder:
        return BpeTextEncoder(self.text_tokenizer, self.config.architecture.max_text_length)

    @cached_property
    def instance_conditioner(self) -> InstanceConditioner:
        return create_instance_conditioner(self.config)

    @property
    def networks(self) -> dict[str, nn.Module]:
        """The networks that the architecture has, by the stem of their weight file, in the fingerprint's order."""
        networks = {
            "scene_tokenizer": self.scene_tokenizer,
            "image_tokenizer": self.image_tokenizer,
            "transformer": self.transformer,
            **self.extensions,
            "decoder_boxes": self.decoder_instance_encoder,
            "decoder_scene": self.decoder_class_encoder,
            "large_decoder": self.upsampler,
            "refiner": self.refiner,
            "segmenter": self.segmenter,
        }
        return {stem: network for stem, network in networks.items() if network is not None}

    @property
    def device(self) -> torch.device:
        return self.transformer.text.logits.device

    def to(self, device: torch.device) -> Self:
        """Move the networks to `device`, in evaluation mode."""
        for network in self.networks.values():
            network.to(device).eval()
        return self

    @property
    def decoder_conditioner(self) -> nn.Module | None:
        """The network that turns `conditioning` into features for the image decoder."""
        return self.decoder_instance_encoder or self.decoder_class_encoder

    def build_decoder_conditioning(
        self, scene: CanvasScene, grid: GridShape, amodal_instances: Sequence[InstanceGeometry] | None = None
    ) -> Array:
        """Return the [h, w, ...] input of `decoder_conditioner`. All zeros is the unconditional input."""
        if self.decoder_class_encoder:
            return build_class_cells(scene.layers, self.config, grid, self.decoder_class_encoder.pixels_per_token)
        return self.instance_conditioner.build_decoder_input(scene, grid, amodal_instances)

    def decode_latents(self, latents: Tensor, conditioning: Tensor | None = None, scale: int = 1) -> list[Tensor]:
        """Decode [B, h, w, C] to [B, 3, H, W] and to each doubling of it, until one has `scale` or none is left."""
        decoder = self.image_tokenizer.decoder
        if isinstance(decoder, VqganDecoder):
            return [decoder(latents)]
        conditioner = self.decoder_conditioner
        scene_features = conditioner(conditioning) if conditioner and conditioning is not None else None
        levels = scene_features if isinstance(scene_features, tuple) else (scene_features,)
        outputs = [decoder.project_to_pixels(features := decoder.compute_features(latents, *levels))]
        if scale > 1 and self.upsampler:
            outputs.append(self.upsampler(features, outputs[-1]))
        if scale > 2 and self.refiner:
            outputs.append(self.refiner(outputs[-1]))
        return outputs

    @classmethod
    def load(cls, directory: Path) -> Self:
        config, classes = read_config_as(directory, MakeASceneConfig), read_model_classes(directory)
        with wrap_model_read_errors(directory / WORDS_FILE) as path:
            words = TypeAdapter(frozenset[str]).validate_json(path.read_bytes())
        with wrap_model_read_errors(directory / BPE_FILE) as path:
            bpe = Bpe.from_buffer(path.read_bytes())
            if bpe.get_vocab_size() != config.text_vocab_size:
                raise ValueError(f"it does not match {CONFIG_FILE}")
        with wrap_model_read_errors(directory / SYNONYMS_FILE) as path:
            synonyms = TypeAdapter(dict[str, str]).validate_json(path.read_bytes()) if path.exists() else {}
        with init_empty_weights():
            components = cls.from_config(config, classes, BpeTokenizer(bpe, words, synonyms))
        for stem, network in components.networks.items():
            load_weights(network, directory / f"{stem}.safetensors")
        return components

    def save(self, directory: Path, card: str, dtype: torch.dtype = torch.float16) -> None:
        write_classes(self.classes, directory / CLASSES_FILE)
        write_bytes(directory / BPE_FILE, f"{self.text_tokenizer.bpe.to_str()}\n".encode())
        write_bytes(directory / WORDS_FILE, f"{json.dumps(sorted(self.text_tokenizer.words))}\n".encode())
        if synonyms := self.text_tokenizer.synonyms:
            write_bytes(directory / SYNONYMS_FILE, f"{json.dumps(synonyms, indent=0)}\n".encode())
        state_dicts = {stem: module.state_dict() for stem, module in self.networks.items()}
        save_model(directory, self.config, card, state_dicts, dtype)

"""The networks of the photo model, loaded from the published checkpoints and an optional LoRA."""

import argparse
import pickle
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch
from safetensors.torch import load_file
from torch import Tensor

from scenewright.errors import ScenewrightError
from scenewright.io.file_io import wrap_model_read_errors
from scenewright.models import model_directory
from scenewright.models.controlar import convert_weights, download
from scenewright.models.controlar.control_encoder import build_dino
from scenewright.models.state_dict import init_empty_weights
from scenewright.networks import lora
from scenewright.networks.config import ControlARConfig, TokenModelConfig
from scenewright.networks.controlar_transformer import ControlARTransformer
from scenewright.networks.vq.model import VQModel
from scenewright.scene.classes import ClassList
from scenewright.text.t5 import T5TextEncoder

FINGERPRINT_SAMPLE_SIZE = 1024  # per tensor; hashing all values would take as long as loading


def compute_fingerprint(weights: Iterable[Tensor]) -> str:
    samples = torch.cat([weight.detach().flatten()[:FINGERPRINT_SAMPLE_SIZE].float().cpu() for weight in weights])
    return f"{zlib.crc32(samples.numpy().data):08x}"


@contextmanager
def _wrap_read_errors(file: Path) -> Iterator[Path]:
    with wrap_model_read_errors(file):
        try:
            yield file
        except (KeyError, IndexError, TypeError, AttributeError) as error:
            raise ValueError(f"its layout differs from the published checkpoint's: {error}") from error
        except (pickle.UnpicklingError, EOFError) as error:
            raise ValueError("it is truncated, or contains objects other than weights") from error


@dataclass(frozen=True)
class ControlARComponents:
    """`lora_weights` are already merged into `transformer`."""

    config: ControlARConfig
    classes: ClassList
    architecture: TokenModelConfig
    text_encoder: T5TextEncoder
    dino: Any
    transformer: ControlARTransformer
    image_tokenizer: VQModel
    base_fingerprint: str
    lora_weights: dict[str, Tensor]

    @classmethod
    def load(cls, path: Path, device: torch.device) -> Self:
        config = model_directory.read_config_as(path, ControlARConfig)
        is_local = config.base and Path(config.base).is_dir()
        paths = download.find_checkpoints(Path(str(config.base))) if is_local else download.download_checkpoints()
        with _wrap_read_errors(paths.tokenizer), torch.serialization.safe_globals([argparse.Namespace]):
            vq_source = dict(torch.load(paths.tokenizer, "cpu", weights_only=True)["model"])
        with _wrap_read_errors(paths.transformer):
            source = {key: weight.float() for key, weight in load_file(paths.transformer).items()}
            architecture = convert_weights.infer_architecture(source, vq_source)
            weights, dino_weights = convert_weights.convert_transformer_weights(source, architecture.transformer)
            dino = build_dino(dino_weights)
            t5 = T5TextEncoder(paths.t5, paths.t5_weights, architecture.max_text_length)
            with init_empty_weights():
                transformer = ControlARTransformer(architecture, t5.feature_size, dino.config.hidden_size)
                tokenizer = VQModel(architecture.image_tokenizer, 3)
            transformer.load_state_dict(weights, assign=True)
        with _wrap_read_errors(paths.tokenizer):
            weights = convert_weights.convert_tokenizer_weights(vq_source, tokenizer, architecture.image_tokenizer)
            tokenizer.load_state_dict(weights, assign=True)
        fingerprint, adapters = compute_fingerprint(transformer.parameters()), {}
        if config.base_fingerprint:
            if config.base_fingerprint != fingerprint:
                raise ScenewrightError(f"{path} was trained on different base weights than {paths.transformer}")
            with _wrap_read_errors(path / model_directory.LORA_FILE) as file:
                lora.merge_adapters(transformer, adapters := load_file(file))
        for network in (dino, transformer, tokenizer):
            network.to(device).float().eval().requires_grad_(False)
        classes = model_directory.read_model_classes(path)
        return cls(config, classes, architecture, t5, dino, transformer, tokenizer, fingerprint, adapters)

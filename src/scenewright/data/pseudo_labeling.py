"""Pseudo-labels photos with pretrained panoptic, human parsing and face landmark networks (section 3.1)."""

import hashlib
import warnings
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps
from platformdirs import user_cache_path
from transformers import AutoImageProcessor, AutoModelForSemanticSegmentation, AutoModelForUniversalSegmentation

from scenewright.data.formats.annotations import FaceLandmarkAnnotation, SceneBuilder
from scenewright.data.pseudo_labeling_config import PseudoLabelerConfig
from scenewright.errors import ScenewrightError, warn, wrap_load_errors
from scenewright.scene.classes import load_coco_classes
from scenewright.scene.human_parsing import build_human_layer
from scenewright.scene.layers import Array, SegmentationMaps, resize_nearest
from scenewright.scene.scene import Scene

MAX_SIDE = 1024  # pixels; larger photos are downscaled for inference
MIN_PERSON_SIDE = 24  # pixels


@dataclass(frozen=True)
class _SegmentationModel:
    processor: Any
    model: Any

    @torch.no_grad()
    def __call__(self, image: Image.Image) -> Any:
        return self.model(**self.processor(images=image, return_tensors="pt").to(self.model.device))

    @property
    def class_names(self) -> list[str]:
        return [name for _, name in sorted(self.model.config.id2label.items())]


class PseudoLabeler:
    """Each network is loaded on first use, so photos without people need only the panoptic network."""

    def __init__(self, config: PseudoLabelerConfig) -> None:
        self._config = config
        self._device = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")

    def predict_scene(self, photo: Image.Image) -> Scene:
        """Return the scene of the RGB `photo`, at its size and in COCO's classes."""
        image = ImageOps.contain(photo, (MAX_SIDE,) * 2) if max(photo.size) > MAX_SIDE else photo
        builder = SceneBuilder(SegmentationMaps.blank(*image.size), load_coco_classes(), [])
        self._add_segments(image, builder)
        instances, person = builder.layers.list_instances(), builder.classes.get_label("person")
        people = [i for i in instances if i.label == person and min(i.mask.shape) >= MIN_PERSON_SIDE]
        for _, _, (rows, columns), mask in people if self._config.parts else ():
            parts = self._parse_person(image.crop((columns.start, rows.start, columns.stop, rows.stop)))
            builder.layers.human[rows, columns][mask] = parts[mask]
        for points in self._detect_faces(image) if people and self._config.faces else ():
            FaceLandmarkAnnotation(points).rasterize(builder)
        return Scene(builder.layers.resize(*photo.size), builder.classes)

    def get_cached_scene_path(self, photo: Image.Image) -> Path:
        """Cache `predict_scene(photo)` in the user's cache directory, so that a resumed run labels nothing twice."""
        key = hashlib.sha256(f"({self._config.cache_key}, {photo.size})".encode() + photo.tobytes()).hexdigest()
        path = user_cache_path("scenewright") / "scenes" / key[:2] / f"{key}.png"
        if not path.exists():
            self.predict_scene(photo).save(path)
        return path

    def _add_segments(self, image: Image.Image, builder: SceneBuilder) -> None:
        network = self._panoptic_model
        [pred] = network.processor.post_process_panoptic_segmentation(network(image), target_sizes=[image.size[::-1]])
        segments = pred["segmentation"].cpu().numpy()
        for segment in pred["segments_info"]:
            builder.add_region(network.class_names[segment["label_id"]], segments == segment["id"])

    def _parse_person(self, person: Image.Image) -> Array:
        """Human parsing networks are trained on crops of one person."""
        logits = torch.nn.functional.interpolate(self._parts_model(person).logits, scale_factor=2, mode="bilinear")
        parts = build_human_layer(logits[0].argmax(0).cpu().numpy(), self._parts_model.class_names)
        return resize_nearest(parts, *person.size)

    def _detect_faces(self, image: Image.Image) -> list[Array]:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "No faces were detected")
            return self._face_model.get_landmarks_from_image(np.array(image)) or []

    @cached_property
    def _panoptic_model(self) -> _SegmentationModel:
        network = self._load_model(self._config.panoptic, AutoModelForUniversalSegmentation)
        if all(name in load_coco_classes() for name in network.class_names):
            return network
        if len(network.class_names) != len(load_coco_classes()) or not network.class_names[0].startswith("LABEL_"):
            raise ScenewrightError(f"{self._config.panoptic} was not trained on COCO's panoptic classes")
        network.model.config.id2label = dict(enumerate(entry.name for entry in load_coco_classes().entries))
        return network

    @cached_property
    def _parts_model(self) -> _SegmentationModel:
        if self._config.parts == PseudoLabelerConfig.parts:
            warn(f"{self._config.parts} is a SegFormer, whose licence bars commercial use; --parts-model none omits it")
        return self._load_model(str(self._config.parts), AutoModelForSemanticSegmentation)

    @cached_property
    def _face_model(self) -> Any:
        from face_alignment import FaceAlignment, LandmarksType

        with wrap_load_errors("face-alignment's weights (--no-faces omits them)"):
            return FaceAlignment(LandmarksType.TWO_D, device=self._device.type, flip_input=False, compile=False)

    def _load_model(self, name: str, model_class: Any) -> _SegmentationModel:
        with wrap_load_errors(name):
            processor = AutoImageProcessor.from_pretrained(name)
            return _SegmentationModel(processor, model_class.from_pretrained(name).to(self._device).eval())

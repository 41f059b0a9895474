"""The 68 landmarks of faces: dlib's XML, and iBUG's .pts files."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from defusedxml import ElementTree

from scenewright.data.formats.annotations import FaceLandmarkAnnotation
from scenewright.data.formats.index import DatasetIndex
from scenewright.data.formats.masks import PERSON
from scenewright.errors import ScenewrightError, format_error
from scenewright.io.file_io import MAX_DATA_BYTES, read_bytes, read_text
from scenewright.scene.human_parsing import LANDMARK_COUNT


def _parse_face(points: Sequence[Sequence[str]], location: str, origin: int = 0) -> FaceLandmarkAnnotation:
    with suppress(ValueError):
        coordinates = np.array(points, float)
        if coordinates.shape == (LANDMARK_COUNT, 2) and np.isfinite(coordinates).all():
            return FaceLandmarkAnnotation(coordinates - origin)
    raise ScenewrightError(f"{location}: a face needs {LANDMARK_COUNT} landmarks, each with an x and a y")


def _read_dlib(file: Path, index: DatasetIndex) -> None:
    try:
        root = ElementTree.fromstring(read_bytes(file, MAX_DATA_BYTES))
    except (SyntaxError, ValueError, LookupError) as error:
        raise ScenewrightError(f"{file} is not valid XML: {format_error(error)}") from error
    for image in root.iterfind("images/image"):
        for box in image.iterfind("box[part]"):
            with index.collect_errors(file):
                parts = sorted(box.iterfind("part"), key=lambda part: part.get("name", "").zfill(2))
                points = [(part.get("x", ""), part.get("y", "")) for part in parts]
                face = _parse_face(points, f"{file}, {image.get('file')}")
                index.resolve_image_record(image.get("file", ""), file).annotations[file].append(face)
                index.register_categories([PERSON])


def read_landmarks(index: DatasetIndex) -> None:
    for file in index.files[".xml"]:
        with index.collect_errors(file):
            _read_dlib(file, index)
    for file in index.files[".pts"]:
        with index.collect_errors(file):
            lines = read_text(file).partition("{")[2].partition("}")[0].strip().splitlines()
            face = _parse_face([line.split() for line in lines], str(file), origin=1)
            # An image's second face is in NAME_1.pts.
            stem = file.stem if index.has_image(file.stem) else re.sub(r"_\d+$", "", file.stem)
            index.resolve_image_record(stem, file).annotations[file].append(face)
            index.register_categories([PERSON])

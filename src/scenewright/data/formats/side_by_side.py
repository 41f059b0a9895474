"""pix2pix's aligned pairs: one file with an image in one half and its mask in the other."""

from dataclasses import dataclass

from scenewright.data.formats.annotations import File, open_file
from scenewright.data.formats.index import ImageRecord
from scenewright.data.formats.masks import AnnotationConstructor
from scenewright.errors import ScenewrightError
from scenewright.io.file_io import InMemoryFile
from scenewright.io.image_io import read_image

MASK_SIDES = ("left", "right")


@dataclass(frozen=True)
class ImageHalf:
    file: File
    side: str
    is_mask: bool

    def read_content(self) -> InMemoryFile:
        image, content = read_image(open_file(self.file)), InMemoryFile(b"", str(self))
        width, remainder = divmod(image.width, 2)
        if remainder:
            raise ScenewrightError(f"{self.file} cannot be halved: its width, {image.width}, is odd")
        half = image.crop((left := width * (self.side == "right"), 0, left + width, image.height))
        if self.is_mask and image.format == "JPEG":  # the mask decoder must know that the values are inexact
            half.save(content, "JPEG", quality=100, subsampling=0)
        else:
            half.save(content, "TIFF")
        content.seek(0)
        return content

    def __str__(self) -> str:
        return f"{self.file} ({self.side} half)" if self.is_mask else str(self.file)


def split_record(record: ImageRecord, mask_side: str, create_annotation: AnnotationConstructor) -> None:
    """Replace the image of `record` with one half, and its annotations with the half on `mask_side`."""
    mask = ImageHalf(record.image, mask_side, is_mask=True)
    record.image = ImageHalf(record.image, "left" if mask_side == "right" else "right", is_mask=False)
    record.annotations.clear()
    record.annotations[mask].append(create_annotation(mask))

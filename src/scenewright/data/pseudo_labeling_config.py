"""The pseudo-labeling networks' names, importable without torch."""

from dataclasses import dataclass


@dataclass(frozen=True)
class PseudoLabelerConfig:
    """Hub ids or directories of transformers models. Without `parts` or `faces`, that layer stays empty."""

    panoptic: str = "tue-mps/coco_panoptic_eomt_large_640"
    parts: str | None = "mattmdjaga/segformer_b2_clothes"
    faces: bool = True

    @property
    def cache_key(self) -> str:
        """Part of a cached scene's file name. The format is fixed: changing it would relabel every image."""
        return f"Labellers(panoptic={self.panoptic!r}, parts={self.parts!r}, faces={self.faces!r})"

"""WebDataset shards: tar files in which the members with one key form a sample."""

import tarfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import groupby, islice
from pathlib import PurePosixPath

from scenewright.data.formats.annotations import ArchiveFile
from scenewright.data.formats.archives import Archive, ArchiveMember
from scenewright.data.formats.captions import extract_captions
from scenewright.data.formats.file_names import infer_file_role
from scenewright.data.formats.index import ImageRecord
from scenewright.data.formats.listing import IMAGE_SUFFIXES
from scenewright.data.formats.masks import MASK_ROLES, AnnotationConstructor
from scenewright.errors import ScenewrightError
from scenewright.io.file_io import read_json, read_text

PREVIEW_MEMBER_COUNT = 32


class UnexpectedRoleError(ScenewrightError):
    """A sample has a kind of mask for which the dataset's class list was not built."""

    def __init__(self, role: str, file: ArchiveFile) -> None:
        super().__init__(f"{file} is a kind of mask ({role}) that the indexed shards lack")
        self.role = role


@dataclass
class ArchiveReader:
    """Converts the samples of an archive to records, and collects what it could not use."""

    constructors: Mapping[str, AnnotationConstructor]  # by role
    problems: list[str] = field(default_factory=list)
    ignored_counts: Counter[str] = field(default_factory=Counter)

    def add_mask(self, record: ImageRecord, role: str, file: ArchiveFile) -> None:
        if role not in self.constructors:
            raise UnexpectedRoleError(role, file)
        record.annotations[file].append(self.constructors[role](file))

    def build_record(self, name: str, files: Mapping[str, ArchiveFile]) -> ImageRecord | None:
        """`files` are the members of the sample `name`, by extension. Return None if it has no image."""
        image, roles = _assign_roles(files)
        if not image:
            self.problems.append(f"{name} has no image")
            return None
        record = ImageRecord(files[image])
        for extension, role in roles.items():
            self.add_mask(record, role, files[extension])
        try:
            if "txt" in files:
                record.captions[files["txt"]] += read_text(files["txt"].read_content()).splitlines()
            elif "json" in files and isinstance(content := read_json(files["json"].read_content()), dict):
                record.captions[files["json"]] += extract_captions(content) or []
        except ScenewrightError as error:
            self.problems.append(str(error))
        used = {record.image, *record.list_label_files()}
        self.ignored_counts.update(f"*.{extension} in shards" for extension in files if files[extension] not in used)
        return record


def read_shard(archive: Archive, reader: ArchiveReader) -> list[ImageRecord]:
    """Return the records of the shard in the order of their keys. A sample's members need not be adjacent."""
    records = (reader.build_record(f"{archive.name}/{key}", files) for key, files in _group_members(archive))
    return list(filter(None, records))


def preview_shard_roles(archive: Archive) -> list[str]:
    """Return the roles of the masks among the first members. Only their headers are read."""
    samples = _group_members(archive, PREVIEW_MEMBER_COUNT)
    return [role for _, files in samples for role in _assign_roles(files)[1].values()]


def is_hidden_member(name: str) -> bool:
    return PurePosixPath(name).name.startswith(".")


def _group_members(archive: Archive, limit: int | None = None) -> Iterator[tuple[str, dict[str, ArchiveMember]]]:
    with archive.open_file(read_ahead=False) as file, tarfile.open(fileobj=file, mode="r:") as tar:
        infos = (info for info in islice(tar, limit) if info.isfile() and not is_hidden_member(info.name))
        members = [ArchiveMember(archive, info.name, info.offset_data, info.size) for info in infos]
    for key, group in groupby(sorted(members, key=_split_name), lambda member: _split_name(member)[0]):
        yield key, {_split_name(member)[1]: member for member in group}


def _split_name(member: ArchiveMember) -> tuple[str, str]:
    """Return the sample key and the extension, which WebDataset splits at the first dot of the base name."""
    directory, slash, name = member.name.rpartition("/")
    stem, _, extension = name.partition(".")
    return directory + slash + stem, extension.casefold()


def _assign_roles(extensions: Iterable[str]) -> tuple[str | None, dict[str, str]]:
    """Return the extension of a sample's image, and the role of each of its masks."""
    names = sorted(name for name in extensions if f".{name}".endswith(IMAGE_SUFFIXES))
    roles = {name: infer_file_role(name.partition(".")[0]) for name in names if "." in name}
    images = [name for name in names if roles.get(name, "image") == "image"]
    if len(images) == 2 and "png" in images:  # beside a photo, a bare PNG is its mask
        images.remove("png")
        roles["png"] = "mask"
    return next(iter(images), None), {name: role for name, role in roles.items() if role and role in MASK_ROLES}

"""Parse a dataset's class list in the common formats, and build a `ClassList` with distinct colors from it."""

import itertools
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from PIL import ImageColor
from pydantic import AliasChoices, BaseModel, BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError

from scenewright.errors import ScenewrightError, format_error
from scenewright.io.csv_io import read_table
from scenewright.io.file_io import PathLike, read_json, read_text
from scenewright.io.yaml_io import read_yaml
from scenewright.scene.classes import ClassList, SceneClass, load_coco_classes, normalize_class_name

MAX_CLASSES = 1000
VOID_NAMES = ("", "unlabeled", "unlabelled", "background", "bg", "void", "unknown", "ignore", "other")
ID_COLUMNS = ("id", "idx", "index", "value", "classid", "labelid", "categoryid", "pixelvalue")
NAME_COLUMNS = ("name", "class", "classname", "label", "category")
NON_ID_COLUMNS = ("r", "g", "b", "red", "green", "blue", "thing", "isthing", "stuff")
MIN_COLOR_DISTANCE = 15  # Euclidean, in 8-bit levels: between class colors, and from black (unlabeled)

BUILTIN_LISTS = {path.stem: path for path in sorted(Path(__file__).with_name("class_lists").glob("*.csv"))}

# CVAT's labelmap.txt has ":parts:actions" after the color.
_NAME_AND_COLOR = re.compile(r"(.*?)[\s:,=]+(#[0-9a-f]{6}|\(?\d{1,3}(?:[\s,]+\d{1,3}){2}\)?)(?::.*)?", re.IGNORECASE)
_ID_OFFSET = re.compile(r"^#\s*id_offset:\s*([-+]?\d{1,9})\s*$", re.MULTILINE)
_ID_AND_NAME = re.compile(r"(-?\d{1,9})[\s:,.=)]+(.+)")


def _parse_color(color: Any) -> str | None:
    """Convert "#ff8000", "orange", "255, 128, 0" or three numbers to a hex color."""
    text = " ".join(map(str, color)) if isinstance(color, list) else str(color or "").strip()
    if match := re.fullmatch(r"[(\[]?(\d+)[\s,]+(\d+)[\s,]+(\d+)[)\]]?", text):
        return f"#{bytes(map(int, match.groups())).hex()}"
    return f"#{bytes(ImageColor.getrgb(text)[:3]).hex()}" if text else None


class DatasetCategory(BaseModel):
    """A class as its dataset defines it. `id` is its value in a mask, and `colour` its color in an RGB mask."""

    model_config = ConfigDict(frozen=True, str_strip_whitespace=True, coerce_numbers_to_str=True)

    id: int = Field(validation_alias=AliasChoices(*ID_COLUMNS))
    name: str = Field(max_length=200, validation_alias=AliasChoices(*NAME_COLUMNS))
    colour: Annotated[str | None, BeforeValidator(_parse_color)] = Field(
        default=None, validation_alias=AliasChoices("colour", "color", "rgb")
    )
    thing: bool | None = Field(default=None, validation_alias=AliasChoices("thing", "isthing"))

    @property
    def is_void(self) -> bool:
        return is_void(self.name)


def is_void(name: str) -> bool:
    return normalize_class_name(name) in VOID_NAMES


def resolve_class_file(name: PathLike) -> Path:
    """Return the file `name` if it exists, and otherwise that of the built-in list with this name."""
    path = Path(name)
    if path.is_file() or path.suffix or len(path.parts) != 1:
        return path
    if (key := path.name.casefold().replace("_", "-")) not in BUILTIN_LISTS:
        raise ScenewrightError(f"{name} is neither a file nor a built-in class list: {', '.join(BUILTIN_LISTS)}")
    return BUILTIN_LISTS[key]


def read_categories(path: PathLike) -> tuple[DatasetCategory, ...]:
    """Read a built-in list, or text with one class per line, CSV, TSV, YAML or JSON. IDs count from 0 by default."""
    path = resolve_class_file(path)
    suffix, label_mapping = Path(path).suffix.lower(), None
    if suffix in (".json", ".yaml", ".yml"):
        content = read_json(path) if suffix == ".json" else read_yaml(path)
        rows, label_mapping = _extract_rows(content), isinstance(content, dict) and content.get("label_mapping")
    elif suffix in (".csv", ".tsv") and (table := read_table(path, NAME_COLUMNS)):
        rows = _convert_table(list(table), path)
    else:
        rows = _parse_lines(read_text(path))
        if suffix in (".csv", ".tsv") and any(re.search(r"[,;\t]", row["name"]) for row in rows):
            raise ScenewrightError(f"{path} has several columns, so it needs a header with one called name")
    if not 0 < len(rows) <= MAX_CLASSES:
        raise ScenewrightError(f"{path} is not a list of 1 to {MAX_CLASSES:,} classes")
    has_ids = any(row.keys() & ID_COLUMNS for row in rows)
    first_id = -1 if rows[0].get("name") == "__ignore__" else 0  # LabelMe's labels.txt
    try:
        rows = [row if has_ids else {"id": index, **row} for index, row in enumerate(rows, first_id)]
        categories = TypeAdapter(tuple[DatasetCategory, ...]).validate_python(rows)
    except ValidationError as error:
        raise ScenewrightError(f"{path} is not a list of classes: entry {format_error(error)}") from error
    for a, b in itertools.pairwise(sorted(categories, key=lambda entry: entry.id)):
        if a.id == b.id and a.name != b.name:
            raise ScenewrightError(f"{path} gives the id {a.id} to both {a.name} and {b.name}")
    if suffix != ".json" and (offset := _ID_OFFSET.search(read_text(path))):
        categories = tuple(entry.model_copy(update={"id": entry.id + int(offset[1])}) for entry in categories)
    return _apply_label_mapping(categories, label_mapping, path) if label_mapping else categories


def _apply_label_mapping(
    categories: Sequence[DatasetCategory], label_mapping: Any, path: PathLike
) -> tuple[DatasetCategory, ...]:
    """Ultralytics' `label_mapping` takes each mask value to a class ID or to ignore_label."""
    void = DatasetCategory(id=0, name="void")
    targets = {"ignore_label": void, "255": void} | {str(entry.id): entry for entry in categories}
    try:
        return tuple(targets[str(new)].model_copy(update={"id": int(old)}) for old, new in dict(label_mapping).items())
    except KeyError, TypeError, ValueError:
        raise ScenewrightError(f"{path}: label_mapping must map integers to listed ids or ignore_label") from None


def _extract_rows(content: Any) -> list[dict[str, Any]]:
    """Accept a list, or a mapping of IDs to names, names to IDs or names to colors, at the root or in a known key."""
    if isinstance(content, dict):
        content = next((content[k] for k in ("names", "classes", "categories", "id2label") if k in content), content)
    if isinstance(content, list):
        return [entry if isinstance(entry, dict) else {"name": entry} for entry in content]
    rows = []
    for key, value in content.items() if isinstance(content, dict) else ():
        by_id = key.lstrip("-").isdigit()
        value_field = "name" if by_id else "id" if str(value).lstrip("-").isdigit() else "colour"
        rows.append({"id" if by_id else "name": key, **(value if isinstance(value, dict) else {value_field: value})})
    return rows


def _convert_table(table: list[dict[str, str]], path: PathLike) -> list[dict[str, Any]]:
    """Without a known ID column, an unknown column of ascending integers is rejected: it may hold the IDs."""
    columns = table[0].keys() if table else set()
    for column in () if columns & set(ID_COLUMNS) else sorted(columns - {*NAME_COLUMNS, *NON_ID_COLUMNS}):
        values = [int(row[column]) for row in table if re.fullmatch(r"-?\d{1,9}", row[column])]
        if len(values) == len(table) > 1 and values == sorted(set(values)) != list(range(len(table))):
            raise ScenewrightError(f"{path}: if the column {column!r} holds mask values, name it id; if not, remove it")
    rows = [_convert_table_row(row) for row in table]
    if "idx" in columns and all(row["idx"] != "0" for row in table):  # ADE20K's table omits 0, which is unlabeled
        rows += [{"id": 0, "name": "void"}]
    return rows


def _convert_table_row(row: dict[str, str]) -> dict[str, Any]:
    """ADE20K's table has a stuff flag, and synonyms after semicolons."""
    color = " ".join(row.get(band) or row.get(band[0], "") for band in ("red", "green", "blue")).strip()
    fields = {"colour": color, "thing": {"0": "1", "1": "0"}.get(row.get("stuff", "")), **row}
    fields |= {column: row[column].partition(";")[0] for column in NAME_COLUMNS if column in row}
    return {key: value for key, value in fields.items() if value}


def _parse_lines(text: str) -> list[dict[str, Any]]:
    """Parse lines of the form `[ID] NAME [COLOR]`."""
    rows: list[dict[str, Any]] = []
    for line in (line.strip() for line in text.rstrip().splitlines() if not line.lstrip().startswith("#")):
        match = _NAME_AND_COLOR.fullmatch(line[:300])
        rows.append({"name": match[1], "colour": match[2]} if match else {"name": line})
    named = [row for row in rows if row["name"]]
    if all(matches := [_ID_AND_NAME.fullmatch(row["name"]) for row in named]):
        return [row | {"id": match[1], "name": match[2]} for row, match in zip(named, matches, strict=True) if match]
    return rows


def build_classes(categories: Iterable[DatasetCategory], base: ClassList | None = None) -> ClassList:
    """Return COCO's list if it has all `categories`, else a new list. With `base`, append what that list lacks.

    A COCO class keeps its color and thing flag. Any other class without a flag takes that of the majority.
    """
    coco, entries_by_name = load_coco_classes(), dict[str, tuple[DatasetCategory, SceneClass | None]]()
    for entry in categories:
        coco_class = coco[coco.get_label(entry.name)] if entry.name in coco else None
        name = coco_class.name if coco_class else normalize_class_name(entry.name)
        entries_by_name.setdefault(name, (entry, coco_class))
    pairs = entries_by_name.values()
    if base is None and all(coco_class and entry.colour in (None, coco_class.colour) for entry, coco_class in pairs):
        return coco
    thing_flags = [coco_class.thing if coco_class else entry.thing for entry, coco_class in pairs]
    entries = list(base.entries if base else ())
    if len(entries) + len(pairs) > 2 * MAX_CLASSES or len(pairs) > MAX_CLASSES:
        raise ScenewrightError(f"the data has {len(pairs):,} classes; the limit is {MAX_CLASSES:,}")
    for name, (entry, coco_class) in entries_by_name.items():
        if not base or name not in base:
            default_is_thing = coco_class.thing if coco_class else thing_flags.count(True) > thing_flags.count(False)
            fields = {
                "name": name,
                "colour": _choose_color(entry.colour or (coco_class.colour if coco_class else None), entries),
                "thing": default_is_thing if entry.thing is None else entry.thing,
                "id": entry.id if all(entry.id != other.id for other in entries) else max(e.id for e in entries) + 1,
            }
            entries.append(SceneClass.model_validate({**dict(coco_class or {}), **fields}))
    return ClassList(tuple(entries))


def extend_classes(base: ClassList, additions: Iterable[SceneClass]) -> ClassList:
    """Return `base` followed by the `additions` whose names it lacks."""
    return build_classes([DatasetCategory.model_validate(entry.model_dump()) for entry in additions], base)


def _choose_color(preferred: str | None, entries: Sequence[SceneClass]) -> str:
    """Return `preferred` if it is MIN_COLOR_DISTANCE from all used colors, else the color farthest from them."""
    used_colors = np.array([(0, 0, 0), *(entry.rgb for entry in entries)], np.float32)
    if preferred and np.linalg.norm(used_colors - ImageColor.getrgb(preferred), axis=1).min() >= MIN_COLOR_DISTANCE:
        return preferred
    candidates = np.array([*itertools.product(range(16, 241, 16), repeat=3)], np.float32)
    squared_distances = (candidates**2).sum(1)[:, None] - 2 * candidates @ used_colors.T + (used_colors**2).sum(1)
    return f"#{bytes(candidates[squared_distances.min(1).argmax()].astype(np.uint8)).hex()}"

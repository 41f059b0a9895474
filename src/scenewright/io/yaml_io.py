"""Read hand-written YAML, within size limits. Every scalar stays a string, for pydantic to convert."""

import re
from collections.abc import Collection
from typing import Any, cast
from unicodedata import normalize

import yaml

from scenewright.errors import ScenewrightError
from scenewright.io.file_io import InMemoryFile, PathLike, read_text

MAX_BYTES = 256 * 1024
MAX_DEPTH = 12
_STRUCTURAL_WHITESPACE = re.compile(r"^[ \xa0-]+|:\xa0", re.MULTILINE)  # text from a web page has no-break spaces
_HINTS_BY_CHARACTER = {"\t": "indent with spaces, not tabs", "`": "leave out the ``` around it"}
_UNQUOTED_COLOR = re.compile(r"\s*#[0-9a-f]{6}\s*(#.*)?", re.IGNORECASE)
_UNAMBIGUOUS_COMMENT = re.compile(r"\s{2,}#+(\s.*)?")


class _Loader(yaml.CBaseLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """Convert keys to lower case, and reject duplicates, of which PyYAML would silently keep the last."""
        mapping = {}
        for key, value in node.value:
            if (name := str(key.value).strip().lower()) in mapping:
                raise yaml.MarkedYAMLError(problem=f"{name!r} is given twice", problem_mark=key.start_mark)
            mapping[name] = self.construct_object(value, deep)
        return mapping


def read_yaml(path: PathLike | InMemoryFile, text_fields: Collection[str] = ()) -> Any:
    """`text_fields` are the keys, at any depth, that hold free text, of which YAML syntax must not drop any part."""
    text = normalize("NFC", read_text(path, MAX_BYTES))
    text = _STRUCTURAL_WHITESPACE.sub(lambda match: match[0].replace("\xa0", " "), text)
    try:
        _check_structure(text)
        if root := yaml.compose(text, _Loader):
            _check_dropped_text(root, None, [*text.splitlines(), ""], text_fields)
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        context = f", in what begins on line {error.context_mark.line + 1}" if error.context_mark else ""
        hint = error.problem_mark and _HINTS_BY_CHARACTER.get(text[error.problem_mark.index :][:1])
        raise ScenewrightError(f"{path}{line}: {hint or f'{error.problem}{context}'}") from error
    except (yaml.YAMLError, UnicodeError) as error:
        raise ScenewrightError(f"{path} holds control characters, so it is not YAML; save it as plain text") from error


def _check_structure(text: str) -> None:
    """Reject aliases and deep nesting before construction: a few aliases can expand to billions of values."""
    depth = 0
    for event in yaml.parse(text, _Loader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        mark = cast(yaml.Mark, event.start_mark)
        if isinstance(event, yaml.AliasEvent):
            raise yaml.MarkedYAMLError(problem="aliases (*name) are not allowed", problem_mark=mark)
        if depth > MAX_DEPTH:
            raise yaml.MarkedYAMLError(problem=f"nested more than {MAX_DEPTH} deep", problem_mark=mark)


def _check_dropped_text(
    node: yaml.Node, key: yaml.Node | None, lines: list[str], text_fields: Collection[str], is_text: bool = False
) -> None:
    """Reject unquoted values under `node` that lose a part as a comment, a tag or an anchor. `key` is `node`'s key."""
    if isinstance(node, yaml.MappingNode):
        for name, child in node.value:
            _check_dropped_text(child, name, lines, text_fields, is_text or str(name.value).lower() in text_fields)
    elif isinstance(node, yaml.SequenceNode):
        for child in node.value:
            _check_dropped_text(child, None, lines, text_fields, is_text)
    elif not cast(yaml.ScalarNode, node).style:
        start, end = node.start_mark, node.end_mark
        if not node.value and _UNQUOTED_COLOR.fullmatch(lines[end.line][end.column :]):
            raise yaml.MarkedYAMLError(problem="# starts a comment; put quotes around the colour", problem_mark=end)
        if is_text and (prefix := re.match(r"&\S+|!(?!!str )\S*", lines[start.line][start.column :])):
            problem = f"YAML drops {prefix[0]!r} at the start of a value; put quotes around the text"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=start)
        if is_text:
            _check_comments(node, key or node, lines)


def _check_comments(value: yaml.Node, key: yaml.Node, lines: list[str]) -> None:
    """Reject a comment that could be part of the unquoted `value`: on its line or its `key`'s, or indented below."""
    end, comments = value.end_mark, {}
    if key.end_mark.line < value.start_mark.line:
        comments[key.end_mark.line] = lines[key.end_mark.line][key.end_mark.column :].partition(":")[2]
    comments[end.line] = lines[end.line][end.column :]
    for index in range(key.end_mark.line + 1, len(lines)):
        if index > end.line and lines[index].strip()[:1] not in ("", "#"):
            break
        if len(lines[index]) - len(lines[index].lstrip()) > key.start_mark.column:
            comments.setdefault(index, lines[index])
    for index, comment in comments.items():
        if comment.lstrip().startswith("#") and not _UNAMBIGUOUS_COMMENT.fullmatch(comment):
            problem = (
                f"YAML drops {comment.strip()[:40]!r} as a comment; put quotes around the whole text to keep it, or "
                "two spaces before # and one after it for a comment"
            )
            raise yaml.MarkedYAMLError(
                problem=problem, problem_mark=yaml.Mark("", key.start_mark.index, index, 0, None, 0)
            )

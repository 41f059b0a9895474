"""Normalize text, and break it into lines. Lengths are in millimeters, and font sizes in points."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from scenewright.errors import ScenewrightError
from scenewright.story.fonts import EMOJI_SEQUENCE, FontStack

LEADING = 1.45
MIN_FONT_SIZE = 9
FONT_SIZE_STEP = 0.92
MM_PER_POINT = 25.4 / 72
BALANCE_STEP = 0.96  # of the line width

_VARIATION_SELECTORS = re.compile("[\ufe0e\ufe0f]")  # these choose between text and color emoji; a font has one form
_SHAPING_CONTROLS = re.compile("[\u200c\u200d\U000e0020-\U000e007f]")  # the joiners, and the tags of a regional flag
_BREAKING_SPACES = re.compile("[ \t\u2000-\u2006\u2008-\u200a]+")
_CLUSTER = re.compile(f"{EMOJI_SEQUENCE.pattern}|.")


class Line(NamedTuple):
    text: str
    is_right_to_left: bool  # the base direction of the line's paragraph


@dataclass(frozen=True)
class StyledText:
    """`text` is as the user wrote it, and may have several paragraphs."""

    text: str
    fonts: FontStack
    font_size: float
    is_bold: bool = False
    is_muted: bool = False
    leading: float = LEADING

    @property
    def em_size(self) -> float:
        return self.font_size * MM_PER_POINT

    @property
    def line_height(self) -> float:
        return self.em_size * self.leading

    def measure_width(self, line: str) -> float:
        words, measure = line.split(" "), self.fonts.measure_width
        return self.em_size * (sum(map(measure, words)) + (len(words) - 1) * measure(" "))

    def wrap_lines(self, width: float) -> list[Line]:
        """Break greedily at spaces. A word that is wider than `width` is broken between characters."""
        lines = []
        for paragraph in normalize_text(self.text).splitlines():
            is_right_to_left = _is_right_to_left(paragraph)
            lines += [Line(text, is_right_to_left) for text in self._wrap_paragraph(paragraph, width)]
        return lines

    def balance_lines(self, width: float) -> list[Line]:
        """Return as many lines as `wrap_lines`, with about equal widths."""
        lines = self.wrap_lines(width)
        min_width = self.measure_longest_word(width)
        while lines and (width := BALANCE_STEP * max(self.measure_width(line.text) for line in lines)) > min_width:
            if len(narrower := self.wrap_lines(width)) > len(lines) or narrower == lines:
                break
            lines = narrower
        return lines

    def measure_longest_word(self, max_width: float) -> float:
        """Ignore a word that is wider than `max_width`, such as a Chinese sentence, since it is broken anyway."""
        widths = map(self.measure_width, re.split("[ \n]", normalize_text(self.text)))
        return max((width for width in widths if width <= max_width), default=0)

    def shrink_to_fit(self, width: float, height: float) -> Self:
        """Return a copy with the largest font size, from the current one to `MIN_FONT_SIZE`, at which the text fits."""
        fitted = self
        while len(fitted.wrap_lines(width)) * fitted.line_height > height:
            if fitted.font_size <= MIN_FONT_SIZE:
                raise ScenewrightError("too long for this paper; shorten or split it, or use a larger `paper`")
            fitted = fitted.scale_font(FONT_SIZE_STEP)
        return fitted

    def scale_font(self, factor: float) -> Self:
        return replace(self, font_size=max(MIN_FONT_SIZE, factor * self.font_size))

    def _wrap_paragraph(self, paragraph: str, width: float) -> Iterator[str]:
        line, line_width = "", 0.0
        for word in paragraph.split(" "):
            first, *rest = [word] if self.measure_width(word) <= width else _split_clusters(word)
            for separator, token in [(" ", first), *(("", cluster) for cluster in rest)]:
                if line and (line_width := line_width + self.measure_width(separator + token)) <= width:
                    line += separator + token
                    continue
                if line:
                    yield line
                line, line_width = token, self.measure_width(token)
        yield line


def normalize_text(text: str) -> str:
    """Collapse spaces, and drop the control and format characters that do not affect shaping."""
    text = _VARIATION_SELECTORS.sub("", unicodedata.normalize("NFC", text))
    text = text.replace("\u202f", "\xa0")  # French punctuation has this narrow no-break space, which FiraGO lacks
    if not text.isprintable():
        text = "".join(character for character in text if not _is_ignorable(character))
    return "\n".join(_BREAKING_SPACES.sub(" ", line).strip(" ") for line in text.strip().splitlines())


def _is_ignorable(character: str) -> bool:
    is_control = unicodedata.category(character) in ("Cc", "Cf")
    return is_control and not character.isspace() and not _SHAPING_CONTROLS.match(character)


def _split_clusters(word: str) -> list[str]:
    """Split `word` where a line may break: not inside an emoji, and not before a combining mark or punctuation."""
    clusters: list[str] = []
    for match in _CLUSTER.finditer(word):
        category = unicodedata.category(match[0][0])
        is_closing = category in ("Po", "Pe", "Pf") and clusters and len(clusters[-1]) <= 2
        if clusters and (category[0] in "MC" or is_closing):
            clusters[-1] += match[0]
        else:
            clusters.append(match[0])
    return clusters


def _is_right_to_left(paragraph: str) -> bool:
    """Rule P2 of the Unicode bidirectional algorithm: the first strong character decides."""
    directions = map(unicodedata.bidirectional, paragraph)
    return next((direction for direction in directions if direction in ("L", "R", "AL")), "L") != "L"

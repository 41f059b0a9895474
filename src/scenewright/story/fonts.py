"""Font fallback and text measurement, shared by the PDF and the HTML."""

import io
import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache
from importlib.resources import files
from itertools import groupby
from pathlib import Path

import manimgx_fonts
import pymupdf_fonts
import uharfbuzz
from fontTools.ttLib import TTFont, TTLibError

from scenewright.errors import ScenewrightError, format_error

# FiraGO has Latin, Greek, Cyrillic, Arabic, Hebrew, Devanagari, Thai and Georgian.
REGULAR_FONT, BOLD_FONT = "figo", "figbo"
EMOJI_FONT = "NotoEmoji[wght].ttf"
# A file name is in the package manimgx_fonts; any other name is a key of pymupdf_fonts.
FALLBACK_FONTS = (EMOJI_FONT, "symbol2", "symbol1", "math")
CJK_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA", "HANGUL", "IDEOGRAPHIC", "FULLWIDTH", "BOPOMOFO")

_PICTOGRAPH = "[\u2190-\u2bff\U0001f000-\U0001faff]"
_MODIFIERS = "[\U0001f3fb-\U0001f3ff\U000e0020-\U000e007f]"  # skin tones, and the tags of a regional flag
# Code points that form one glyph only if one font shapes them together: a keycap, a flag, or joined pictographs.
EMOJI_SEQUENCE = re.compile(
    f"([#*0-9]\u20e3|[\U0001f1e6-\U0001f1ff]{{2}}|{_PICTOGRAPH}(?:{_MODIFIERS}|\u200d{_PICTOGRAPH})+)"
)


class Font:
    """One face of a TrueType or OpenType font."""

    def __init__(self, data: bytes) -> None:
        self.data, self._face = data, uharfbuzz.Face(data)
        self._font, self._code_points = uharfbuzz.Font(self._face), frozenset(self._face.unicodes)

    def has_glyphs(self, text: str) -> bool:
        return self._code_points.issuperset(map(ord, text))

    def measure_width(self, text: str) -> float:
        """Return the width of the shaped `text`, in ems."""
        buffer = uharfbuzz.Buffer()
        buffer.add_str(text)
        buffer.guess_segment_properties()
        uharfbuzz.shape(self._font, buffer)
        return sum(position.x_advance for position in buffer.glyph_positions) / self._face.upem

    def create_subset(self, text: str) -> bytes:
        """Return a font file with only the glyphs that `text` needs."""
        options = uharfbuzz.SubsetInput()
        options.unicode_set.update(set(map(ord, text)))
        return uharfbuzz.subset(self._face, options).blob.data


def read_font(path: Path) -> Font:
    """Read the first face of a font file or collection."""
    try:
        with TTFont(path, fontNumber=0) as font:
            font.flavor = None  # HarfBuzz does not read WOFF
            font.save(buffer := io.BytesIO())
            font.getBestCmap()
    except (OSError, TTLibError, KeyError, ImportError) as error:
        raise ScenewrightError(f"cannot read the font {path}: {format_error(error)}") from error
    return Font(buffer.getvalue())


@cache
def _load_builtin_font(name: str) -> Font:
    is_file = name.endswith(".ttf")
    return Font(files(manimgx_fonts).joinpath(name).read_bytes() if is_file else pymupdf_fonts.myfont(name))


class FontStack:
    """`custom_fonts`, then the built-in fonts, in fallback order. A built-in font is loaded when first needed."""

    def __init__(self, custom_fonts: Sequence[Font] = (), is_bold: bool = False) -> None:
        self._custom_fonts = custom_fonts
        self._builtin_names = (BOLD_FONT if is_bold else REGULAR_FONT, *FALLBACK_FONTS)
        self.find_font, self.measure_width = cache(self._find_font), cache(self._measure_width)

    def __iter__(self) -> Iterator[Font]:
        yield from self._custom_fonts
        yield from map(_load_builtin_font, self._builtin_names)

    def _find_font(self, text: str) -> Font | None:
        """Return the first font that has every code point of `text`."""
        return next((font for font in self if font.has_glyphs(text)), None)

    def _measure_width(self, text: str) -> float:
        """Return the width of one line, in ems. A character that no font has counts as one em."""
        return sum(font.measure_width(run) if font else len(run) for font, run in self._split_runs(text))

    def list_used_fonts(self, text: str) -> list[Font]:
        """Return the fonts that `text` needs, in fallback order."""
        used = {font for font, _ in self._split_runs(text) if font}
        return sorted(used, key=lambda font: next(index for index, other in enumerate(self) if other is font))

    def check_glyphs(self, text: str) -> None:
        """Raise if no font has one of the characters of `text`."""
        for character in text.replace("\n", ""):
            if not self.find_font(character):
                raise ScenewrightError(
                    f"no font has the character {character} (U+{ord(character):04X}); "
                    f"add a font that has it, such as {_suggest_font(character)}, as `font: FILE`"
                )

    def _split_runs(self, text: str) -> Iterator[tuple[Font | None, str]]:
        for part in EMOJI_SEQUENCE.split(text.replace("\n", " ")):
            if EMOJI_SEQUENCE.fullmatch(part) and (font := self.find_font(part)):
                yield font, part
            else:
                yield from ((font, "".join(run)) for font, run in groupby(part, self.find_font))


def _suggest_font(character: str) -> str:
    script = unicodedata.name(character, "?").split()[0].split("-")[0]
    if script in CJK_SCRIPTS:
        return "Noto Sans CJK"
    is_letter = unicodedata.category(character)[0] in "LM"
    return f"Noto Sans {script.title()}" if is_letter else "Noto Color Emoji or Unifont"

"""The result of an evaluation, as text, JSON or HTML."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from PIL import Image

from scenewright.io.html import render_template

MAX_EXAMPLES = 12  # per group: the first ones, regardless of their scores


class Metric(NamedTuple):
    """`real` is the same metric on real images: the lower bound of a distance, or the evaluator's own accuracy."""

    key: str
    label: str
    value: float
    unit: str  # with "%", the value runs from 0 to 1
    size: int  # the number of images or instances
    real: float | None = None

    def format_value(self, value: float | None) -> str:
        if value is None:
            return ""
        return f"{value:.1%}" if self.unit == "%" else f"{value:.1f} dB" if self.unit == "dB" else f"{value:.4g}"


class Example(NamedTuple):
    group: str
    text: str
    scene: Image.Image | None
    image: Image.Image
    missed: bool = False


@dataclass
class Report:
    model: str
    protocol: str
    metrics: list[Metric] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)  # metric name -> reason
    examples: list[Example] = field(default_factory=list)

    def __getitem__(self, key: str) -> Metric:
        return {metric.key: metric for metric in self.metrics}[key]

    def to_json(self) -> str:
        metrics = {m.key: {name: value for name, value in m._asdict().items() if name != "key"} for m in self.metrics}
        content = {"model": self.model, "protocol": self.protocol, "measures": metrics, "skipped": self.skipped}
        return json.dumps(content)

    def to_text(self) -> str:
        rows = [("Measure", self.model, "Real", "Over")]
        rows += [(m.label, m.format_value(m.value), m.format_value(m.real), str(m.size)) for m in self.metrics]
        skipped = (f"Not measured: {name}: {reason}" for name, reason in self.skipped.items())
        return "\n".join([_format_table(rows), "", *skipped, self.protocol])

    def to_html(self) -> str:
        return render_template("io/report.html", report=self)


def format_comparison_table(reports: Sequence[Report]) -> str:
    """Format `reports`, which must have the same metrics, with one column each."""
    rows = zip(*(report.metrics for report in reports), strict=True)
    header = ("Measure", *(report.model for report in reports))
    return _format_table([header, *((row[0].label, *(m.format_value(m.value) for m in row)) for row in rows)])


def _format_table(rows: Sequence[Sequence[str]]) -> str:
    label_width, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = ([label.ljust(label_width), *map(str.rjust, cells, widths, strict=True)] for label, *cells in rows)
    return "\n".join(map("  ".join, lines))

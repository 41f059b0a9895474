"""The model card that `train` writes beside the weights."""

import re
from collections.abc import Mapping, Sequence

from torch import nn

from scenewright.errors import make_printable
from scenewright.networks.config import StageRecord

TEMPLATE = """# A Scenewright model

{description}
Open it with `scenewright.load(DIRECTORY)` or `scenewright generate TEXT --model DIRECTORY`.

## Data

{credit}

{scope}

## Networks

| Network | Parameters |
|---|---|
{network_rows}

## Training

| Stage | Steps | Minutes | Images | Seed | Hardware |
|---|---|---|---|---|---|
{stage_rows}
"""

# Everything that Markdown, its tables or the hub's math would interpret. An underscore within a word, and an ampersand
# that starts no entity, are literal already; escaping them would break URLs.
MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]<>|~$]|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])|^[#+-]")


def _escape_markdown(text: str) -> str:
    """Return one line that renders as `text`, with whitespace collapsed."""
    line = MARKDOWN_SYNTAX.sub(r"\\\g<0>", make_printable(" ".join(text.split())))
    return re.sub(r"^(\d+)([.)])(?= |$)", r"\1\\\2", line)  # an ordered list's marker


def format_model_card(
    description: str, credit: str, scope: str, networks: Mapping[str, nn.Module], history: Sequence[StageRecord]
) -> str:
    """`credit` names the data's source and `scope` says what the model generates. Both are plain text, not Markdown."""
    sizes = {name: sum(weight.numel() for weight in network.parameters()) for name, network in networks.items()}
    stage_rows = [
        (x.stage, f"{x.steps:,}", str(x.minutes), f"{x.training_size:,}", str(x.seed), x.hardware) for x in history
    ]
    return TEMPLATE.format(
        description=description,
        credit=_escape_markdown(credit) or "The data set names no source.",
        scope=_escape_markdown(scope),
        network_rows="\n".join(f"| {name} | {size:,} |" for name, size in sizes.items()),
        stage_rows="\n".join(f"| {' | '.join(map(_escape_markdown, row))} |" for row in stage_rows),
    )

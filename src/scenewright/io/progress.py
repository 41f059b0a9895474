"""Transient progress bars on standard error."""

from collections.abc import Iterable, Iterator

from rich.console import Console
from rich.progress import Progress


def create_progress() -> Progress:
    """Disabled outside a terminal, where rich would print only an empty line."""
    console = Console(stderr=True)
    return Progress(console=console, transient=True, disable=not (console.is_terminal or console.is_jupyter))


def track_progress[T](values: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    with create_progress() as progress:
        yield from progress.track(values, total, description=description)

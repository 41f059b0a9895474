"""The `studio` and `study` commands."""

import json
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

from scenewright.cli.generate import DeviceOption

PortOption = Annotated[int, Option(min=0, max=65535, help="0 selects a free port.")]
HostOption = Annotated[str, Option(help="This machine's address on a trusted network. There is no password.")]


def _print_url(url: str) -> None:
    print(f"Open {url} in a browser. Ctrl-C stops the server.", flush=True)


def studio(
    port: PortOption = 7860,
    host: HostOption = "127.0.0.1",
    model: Annotated[list[str] | None, Option(help="A model to serve instead of the bundled ones. Repeatable.")] = None,
    font: Annotated[list[Path] | None, Option(help="A book font for scripts that the bundled one lacks.")] = None,
    device: DeviceOption = None,
) -> None:
    """Paint a scene in the browser, and see the image update."""
    from scenewright.models.loading import load_scene_pipeline
    from scenewright.studio.app import create_app
    from scenewright.studio.model_pool import list_default_models
    from scenewright.studio.server import serve_app

    default_name, *other_names = list_default_models()
    pipelines = [load_scene_pipeline(name, device) for name in model or [default_name]]
    loaders = {} if model else {name: partial(load_scene_pipeline, name, device) for name in other_names}
    app = create_app(pipelines, host, font or (), loaders)
    for pipeline in pipelines:
        pipeline.warm_up()
    serve_app(app, host, port, _print_url)


def study(
    first: Path,
    second: Path,
    votes: Annotated[Path, Option(help="The file that stores the votes.")] = Path("votes.sqlite"),
    votes_per_pair: Annotated[int, Option(min=1)] = 5,
    report: Annotated[bool, Option("--report", help="Print the current results and exit.")] = False,
    as_json: Annotated[bool, Option("--json", help="Print the current results as JSON and exit.")] = False,
    port: PortOption = 7861,
    host: HostOption = "127.0.0.1",
) -> None:
    """Run a blind preference study on two directories of images. Files with the same name form a pair."""
    from scenewright.evaluation.preference_study import PreferenceStudy

    preference_study = PreferenceStudy(first, second, votes, votes_per_pair)
    results = preference_study.compute_results() if as_json or report else {}
    if as_json:
        print(json.dumps({question: result._asdict() for question, result in results.items()}))
    elif report:
        for question, (pair_count, tie_count, vote_count, fraction, interval) in results.items():
            summary = "no result"
            if interval:
                summary = f"{fraction:.0%} prefer {first} (95% interval {interval[0]:.0%} to {interval[1]:.0%})"
            print(f"{question}: {summary}; {pair_count} pairs with a majority, {tie_count} tied, {vote_count} votes")
    else:
        from scenewright.studio.server import serve_app
        from scenewright.studio.study_app import create_app

        serve_app(create_app(preference_study, host), host, port, _print_url)

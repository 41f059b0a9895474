"""The studio's HTTP API. It is stateless: each request carries its own image and scene."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal

from fastapi import FastAPI, Request, Response

from scenewright.models.base import ScenePipeline
from scenewright.scene.io.palette import encode_palette
from scenewright.story.book import PAPER_SIZES
from scenewright.story.html import render_html
from scenewright.story.pdf import PdfRenderer
from scenewright.studio import generation, schemas
from scenewright.studio.book_export import build_book
from scenewright.studio.canvas_metadata import embed_canvas
from scenewright.studio.file_import import import_file
from scenewright.studio.messages import rewrite_advice
from scenewright.studio.model_info import describe_model, list_known_classes
from scenewright.studio.model_pool import ModelLoaders, ModelPool
from scenewright.studio.request_queue import RequestQueue
from scenewright.studio.server import LOOPBACK, create_guarded_app

MAX_REQUEST_BYTES = 96 * 2**20  # a book of 200 large images; static/api.js has the same limit
BINARY_MEDIA_TYPE = "application/octet-stream"
ERROR_RESPONSES: dict[int | str, dict[str, str]] = {
    400: {"description": "The request is invalid; `detail` gives the cause."},
    409: {"description": "A newer request from the same client superseded it."},
    413: {"description": "The request body is too large."},
    503: {"description": "The request queue is full."},
}


def create_app(
    models: Sequence[ScenePipeline],
    host: str = LOOPBACK,
    fonts: Sequence[Path] = (),
    loaders: ModelLoaders | None = None,
) -> FastAPI:
    """Create the app. `fonts` are added to the bundled ones in books. `loaders` load further models on first use."""
    app = create_guarded_app("Scenewright studio", "index.html", host, MAX_REQUEST_BYTES)
    pool, queue, pdf_renderer = ModelPool(models, loaders or {}), RequestQueue(), PdfRenderer(fonts)

    async def run_queued[T](
        connection: Request, function: Callable[[], T], client: str | None = None
    ) -> tuple[T, list[str]]:
        # The body has been read, so the next ASGI message is `http.disconnect`.
        result, notes = await queue.run(client, function, connection.receive)
        return result, [rewrite_advice(note) for note in notes]

    # A route's name, which defaults to its function's, is part of its OpenAPI operation ID.
    @app.get("/api/options")
    def get_options() -> schemas.Options:
        """List the model names and paper sizes. This loads no model."""
        return schemas.Options(models=pool.names, papers=PAPER_SIZES)

    @app.get("/api/models")
    def list_models(name: str | None = None) -> list[schemas.ModelFacts]:
        """List the models, or only the one called `name`, with their classes and vocabularies."""
        return [describe_model(pool.get_model(item)) for item in (pool.names if name is None else [name])]

    @app.get("/api/palette", response_class=Response)
    def get_palette(model: str | None = None, format: Literal["png", "gpl", "ase"] = "png") -> Response:
        """Return a model's class colours as a legend (png), or as swatches for GIMP and Krita (gpl) or Adobe (ase)."""
        content = encode_palette([*list_known_classes(pool.get_model(model)).values()], f"palette.{format}")
        return Response(content, media_type="image/png" if format == "png" else BINARY_MEDIA_TYPE)

    @app.post("/api/generate", name="generate", responses=ERROR_RESPONSES)
    async def generate_images(request: schemas.GenerateRequest, connection: Request) -> schemas.Answer:
        """Generate images from a prompt. The model samples any missing or unlabeled part of the canvas."""
        pictures, notes = await run_queued(
            connection, lambda: generation.generate_images(pool.get_model(request.model), request), request.client
        )
        return schemas.Answer(pictures=pictures, notes=notes)

    @app.post("/api/edit", name="edit", responses=ERROR_RESPONSES)
    async def edit_image(request: schemas.EditRequest, connection: Request) -> schemas.Answer:
        """Regenerate the region that the canvas changes, or the whole image for a new prompt."""
        picture, notes = await run_queued(
            connection, lambda: generation.edit_image(pool.get_model(request.model), request), request.client
        )
        return schemas.Answer(pictures=[picture], notes=notes)

    @app.post("/api/open", responses=ERROR_RESPONSES)
    async def open_file(request: schemas.OpenRequest, connection: Request) -> schemas.Answer:
        """Read a scene, or an image with its scene."""
        response, notes = await run_queued(connection, lambda: import_file(pool, request))
        return response.model_copy(update={"notes": notes})

    @app.post("/api/scene", responses=ERROR_RESPONSES, response_class=Response)
    async def save_scene(request: schemas.SceneRequest, connection: Request) -> Response:
        """Convert a canvas to a scene PNG."""
        canvas = request.canvas
        png, _ = await run_queued(connection, lambda: canvas.to_scene(pool.get_model(request.model).classes).to_bytes())
        return Response(embed_canvas(png, canvas), media_type="image/png")

    @app.post("/api/book", name="book", responses=ERROR_RESPONSES, response_class=Response)
    async def render_book(request: schemas.BookRequest, connection: Request) -> Response:
        """Render images and their page text as a PDF or a web page. `Scenewright-Notes` has a JSON list of warnings."""
        is_pdf = request.format == "pdf"
        render = pdf_renderer.render_pdf if is_pdf else lambda book: render_html(book, fonts).encode()
        content, notes = await run_queued(connection, lambda: render(build_book(request)))
        media_type = "application/pdf" if is_pdf else BINARY_MEDIA_TYPE
        return Response(content, headers={"scenewright-notes": json.dumps(notes)}, media_type=media_type)

    return app

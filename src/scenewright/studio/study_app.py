"""The HTTP API of a preference study."""

import io
from typing import Annotated

from fastapi import FastAPI, Query, Response
from pydantic import BaseModel, Field

from scenewright.evaluation.preference_study import PreferenceStudy, Side
from scenewright.studio.server import LOOPBACK, create_guarded_app

MAX_REQUEST_BYTES = 4096
VOTER_PATTERN = r"^[\w-]{1,64}$"


class Ballot(BaseModel):
    """`pair` is None when the voter has no pairs remaining; `left` is the number remaining."""

    pair: str | None
    left: int
    text: str = ""
    questions: dict[str, str] = {}


class Vote(BaseModel):
    voter: str = Field(pattern=VOTER_PATTERN)
    pair: str
    answers: dict[str, Side]


def create_app(study: PreferenceStudy, host: str = LOOPBACK) -> FastAPI:
    app = create_guarded_app("Scenewright study", "study.html", host, MAX_REQUEST_BYTES)

    @app.get("/api/ballot", name="ballot")
    def get_ballot(
        voter: Annotated[str, Query(pattern=VOTER_PATTERN)], skip: Annotated[tuple[str, ...], Query()] = ()
    ) -> Ballot:
        """Return the next pair for a voter, other than the pairs in `skip`."""
        pair, remaining = study.get_next_pair(voter, skip)
        if pair is None:
            return Ballot(pair=None, left=0)
        return Ballot(pair=pair, left=remaining, text=study.get_prompt(pair), questions=study.list_questions(pair))

    @app.get("/api/picture", name="picture", response_class=Response)
    def get_image(voter: Annotated[str, Query(pattern=VOTER_PATTERN)], pair: str, side: Side) -> Response:
        """Return the image of `pair` that is shown to `voter` on `side`."""
        buffer = io.BytesIO()
        study.read_image(voter, pair, side).save(buffer, "PNG", compress_level=1)
        return Response(buffer.getvalue(), media_type="image/png")

    @app.post("/api/vote", name="vote", status_code=204)
    def record_vote(vote: Vote) -> None:
        """Record a voter's answers on a pair."""
        study.record_vote(vote.voter, vote.pair, vote.answers)

    return app

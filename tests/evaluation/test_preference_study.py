import io

import pytest
from fastapi.testclient import TestClient
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from scenewright import ScenewrightError
from scenewright.evaluation.preference_study import PreferenceStudy
from scenewright.studio.study_app import create_app

GRAY_LEVELS = {"ours": 255, "theirs": 0}


@pytest.fixture
def paths(tmp_path):
    for name, level in GRAY_LEVELS.items():
        (tmp_path / name).mkdir()
        chunks = PngInfo()
        chunks.add_text("Software", name)
        for index in range(10):
            Image.new("L", (4 + index, 4), level).save(tmp_path / name / f"{index}.png", pnginfo=chunks)
            (tmp_path / "ours" / f"{index}.txt").write_text(str(index))
    return tmp_path / "ours", tmp_path / "theirs", tmp_path / "votes"


def vote_on_all(study, voter):
    """Prefer our images, except for the quality of pairs 0 and 1. Return the sides that ours were on."""
    client, sides = TestClient(create_app(study), "http://localhost"), []
    while pair := (ballot := client.get("/api/ballot", params={"voter": voter}).json())["pair"]:
        left = client.get("/api/picture", params={"voter": voter, "pair": pair, "side": "left"})
        assert not any(name in f"{left.content}{left.headers}{ballot}" for name in GRAY_LEVELS)
        ours, theirs = (
            ("left", "right") if Image.open(io.BytesIO(left.content)).getpixel((0, 0))[0] else ("right", "left")
        )
        answers = {"quality": theirs if int(ballot["text"]) < 2 else ours, "realism": ours, "text": ours}
        assert client.post("/api/vote", json={"voter": voter, "pair": pair, "answers": answers}).status_code == 204
        sides.append(ours)
    return sides


def test_a_blind_study_keeps_its_votes_across_restarts_and_reports_the_majority(paths):
    sides = [vote_on_all(PreferenceStudy(*paths, votes_per_pair=3), voter) for voter in "abcad"]
    assert [len(voter_sides) for voter_sides in sides] == [10, 10, 10, 0, 0]
    assert set(sides[0] + sides[1] + sides[2]) == {"left", "right"}
    result = PreferenceStudy(*paths).compute_results()
    assert result["quality"][:4] == (10, 0, 30, 0.8)
    assert result["quality"].interval == pytest.approx((0.490, 0.943), abs=0.001)  # Wilson's, for 8 of 10
    assert result["text"].share == 1


def test_repeated_vote_is_ignored_and_a_tie_is_no_majority(paths):
    study = PreferenceStudy(*paths)
    pair = study.get_next_pair("a")[0]
    for voter, level in (("a", 255), ("a", 0), ("b", 0)):
        side = "left" if study.read_image(voter, pair, "left").getpixel((0, 0))[0] == level else "right"
        study.record_vote(voter, pair, dict.fromkeys(study.list_questions(pair), side))
    assert study.compute_results()["quality"] == (0, 1, 2, None, None)


def test_votes_file_of_another_study_or_format_is_rejected(paths):
    ours, theirs, votes = paths
    PreferenceStudy(*paths).get_next_pair("a")
    with pytest.raises(ScenewrightError, match="in the other order"):
        PreferenceStudy(theirs, ours, votes)
    with pytest.raises(ScenewrightError, match="cannot keep votes"):
        PreferenceStudy(ours, theirs, ours / "0.png")
    assert Image.open(ours / "0.png").size == (4, 4)


@pytest.mark.parametrize("option", ["--report", "--json"])
def test_report_rejects_a_missing_votes_file_and_does_not_create_it(paths, run_cli, option):
    status, output, errors = run_cli("study", *paths[:2], "--votes", "typo.sqlite", option)
    assert (status, output) == (1, [])
    assert "typo.sqlite does not exist" in errors[-1]
    assert not paths[0].with_name("typo.sqlite").exists()

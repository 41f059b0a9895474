"""The studio's saved work, in a real Chromium."""

import gzip
import json
from pathlib import Path

from playwright.sync_api import expect

STORED_DIRECTORY = Path(__file__).parents[1] / "stored"
WRITE_RECORDS_SCRIPT = """records => new Promise(resolve => {
    indexedDB.open("scenewright").onsuccess = ({ target }) => {
        const transaction = target.result.transaction("work", "readwrite");
        transaction.objectStore("work").clear();
        for (const [key, value] of records) transaction.objectStore("work").put(value, key);
        transaction.oncomplete = () => resolve(target.result.close());
    };
})"""


def read_records(version):
    return dict(json.loads(gzip.decompress((STORED_DIRECTORY / f"{version}/studio.json.gz").read_bytes())))


def load_records(studio, server_url, records):
    studio.page.goto(server_url + "static/logo.svg")  # same origin, but no script that saves state
    studio.page.evaluate(WRITE_RECORDS_SCRIPT, [*map(list, records.items())])
    studio.page.goto(server_url)


def test_version_1_state_loads_whole(studio, server_url):
    load_records(studio, server_url, read_records(1))
    studio.get_picture()
    assert "mountain" in studio.reload().scene.shares()
    expect(studio.page.locator("#history li")).to_have_count(2)
    studio.press("Control+z")
    assert "mountain" not in studio.get_picture().scene.shares()
    expected = studio.get_attributes("person")
    studio.drag((0.285, 0.72), (0.2, 0.3))
    studio.page.select_option("[name=shape]", label="Wide")
    assert studio.get_attributes("person") == expected
    studio.page.click("#show-book")
    expect(studio.page.locator("#pages textarea")).to_have_value("Kept words")
    assert studio.download("Export a PDF").read_bytes().startswith(b"%PDF")


def test_version_1_views_are_split_by_model(studio, server_url):
    state = json.loads((records := read_records(1))["state"])
    state["past"].append(state["view"])
    state["view"] = {**state["view"], "model": "model", "text": "another model's prompt"}
    load_records(studio, server_url, records | {"state": json.dumps(state)})
    expect(studio.page.locator("#text")).to_have_value("another model's prompt")
    expect(studio.page.locator("#undo")).to_be_disabled()
    assert "mountain" in studio.select_model("storybook").scene.shares()
    expect(studio.page.locator("#undo")).to_be_enabled()


def test_version_2_state_and_scene_load(studio, server_url):
    load_records(studio, server_url, read_records(2))
    assert studio.get_attributes("person")[0]["hair"] == "blond"
    studio.page.click("#show-book")
    expect(studio.page.locator("#pages select")).to_have_value("spread")
    studio.click("Undo removal")
    expect(studio.page.locator("#pages li")).to_have_count(2)
    studio.press("Escape")
    studio.open_file(STORED_DIRECTORY / "2/studio-scene.png")
    studio.get_picture()
    studio.drag((0.285, 0.84), (0.72, 0.78))
    assert studio.get_box("person")[3] == 0.4375


def test_state_of_a_newer_version_is_not_overwritten(studio, server_url):
    load_records(studio, server_url, {"state": '{"version": 99}'})
    studio.get_picture()
    studio.reload()
    expect(studio.page.get_by_role("alert")).to_contain_text("saved by a newer Scenewright")


def test_each_model_keeps_its_work_even_while_it_is_not_served(studio):
    first = studio.get_picture()
    edited = studio.add_stamp("cat", (0.05, 0.05), (0.3, 0.3))
    studio.page.fill("#text", "not yet drawn")
    assert studio.select_model("model").model == "model"
    expect(studio.page.locator("#history li")).to_have_count(1)
    expect(studio.page.locator("#undo")).to_be_disabled()
    studio.select_model("storybook")

    options = studio.page.request.get(studio.page.url + "api/options").json()
    studio.page.route("**/api/options", lambda route: route.fulfill(json=options | {"models": ["model"]}), times=1)
    assert studio.reload().model == "model"
    studio.reload()
    assert studio.select_model("storybook").image == edited.image
    expect(studio.page.locator("#text")).to_have_value("not yet drawn")
    studio.click("Undo")
    assert studio.get_picture().image == first.image


def test_full_storage_is_reported_and_can_be_freed(server_url, open_studio):
    def limit_quota(page):  # to two or three images
        session = page.context.new_cdp_session(page)
        session.send("Storage.overrideQuotaForOrigin", {"origin": server_url.rstrip("/"), "quotaSize": 1_300_000})

    studio = open_studio(limit_quota)
    studio.click("Variations")
    expect(studio.page.get_by_role("alert")).to_contain_text("storage is full")
    studio.click("Add to book")
    expect(studio.page.locator("#message.error")).to_contain_text("Page 1 is not saved")
    studio.click("Delete the history")
    expect(studio.page.get_by_role("alert")).to_have_count(0)
    studio.reload()
    expect(studio.page.locator("#page-count")).to_have_text("1")


def test_entries_of_a_deleted_image_are_dropped(studio, server_url):
    records = read_records(1)
    del records[json.loads(records["state"])["history"][1]["picture"]]
    load_records(studio, server_url, records)
    assert "mountain" in studio.get_picture().scene.shares()
    expect(studio.page.locator("#history li")).to_have_count(1)

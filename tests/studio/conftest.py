import base64
import io
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from scenewright import Picture

OFFLINE_FLAGS = ["--disable-background-networking", "--disable-component-update"]
# A transaction starts only after the page's earlier ones have been committed.
WAIT_FOR_STORAGE_SCRIPT = """() => new Promise(resolve => {
    indexedDB.open("scenewright").onsuccess = ({ target }) => {
        target.result.transaction("work", "readwrite").oncomplete = () => resolve(target.result.close());
    };
})"""

expect.set_options(timeout=30_000)


@pytest.fixture(scope="session")
def start_server():
    """Return a function that starts a `scenewright` server on a free port and returns its URL."""
    processes = []

    def start_server(*arguments):
        command = [Path(sys.executable).with_name("scenewright"), *map(str, arguments), "--port", "0"]
        processes.append(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        return processes[-1].stdout.readline().split()[1]

    yield start_server
    for process in processes:
        process.send_signal(signal.SIGINT)
    assert [process.wait(30) for process in processes] == [0] * len(processes)


@pytest.fixture(scope="session")
def server_url(start_server, tiny_model_directory):
    return start_server("studio", "--model", "storybook", "--model", tiny_model_directory, "--device", "cpu")


@pytest.fixture(scope="package")
def browser():
    """The Chromium on the PATH, or else the one from `playwright install`."""
    executable = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    environment = {name: value for name, value in os.environ.items() if name != "XDG_CACHE_HOME"}
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("XDG_CACHE_HOME")  # the test cache directory has no browsers
        manager = sync_playwright().start()
    yield manager.chromium.launch(executable_path=executable, args=OFFLINE_FLAGS, env=environment)
    manager.stop()


class StudioPage:
    def __init__(self, page):
        self.page = page

    def get_picture(self):
        """Wait until no request is pending, and return the displayed image."""
        expect(self.page.locator("#picture")).to_be_visible()
        expect(self.page.locator("#busy")).to_be_empty()
        content = base64.b64decode(self.page.get_attribute("#picture", "src").partition(",")[2])
        return Picture.open(io.BytesIO(content))

    def get_point(self, x, y):
        box = self.page.locator("#canvas").bounding_box()
        return box["x"] + x * box["width"], box["y"] + y * box["height"]

    def drag(self, start, end):
        self.page.mouse.move(*self.get_point(*start))
        self.page.mouse.down()
        self.page.mouse.move(*self.get_point(*end), steps=4)
        self.page.mouse.up()

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def select_class(self, name):
        self.page.fill("#search", name)
        self.press("Enter")

    def click(self, name):
        self.page.get_by_role("button", name=name).first.click()

    def download(self, name):
        with self.page.expect_download() as download:
            self.click(name)
        path = download.value.path()
        return path.rename(path.with_name(download.value.suggested_filename))

    def open_file(self, path):
        self.click("File")
        with self.page.expect_file_chooser() as chooser:
            self.click("Open a picture or a scene")
        with self.page.expect_response("**/api/open"):
            chooser.value.set_files(path)
        expect(self.page.locator("#message")).not_to_contain_text(re.compile("^(Opening|Loading)"))

    def add_stamp(self, name, start, end):
        self.select_class(name)
        self.drag(start, end)
        return self.get_picture()

    def block_request(self, route_name):
        """Hold the next request. Return a function that releases it."""
        routes = []
        self.page.route(f"**/api/{route_name}", lambda route: route.continue_() if routes else routes.append(route))

        def release_request():
            while not routes:
                self.page.wait_for_timeout(10)
            routes[0].continue_()

        return release_request

    def reload(self):
        self.page.evaluate(WAIT_FOR_STORAGE_SCRIPT)
        self.page.reload()
        return self.get_picture()

    def select_model(self, name):
        self.page.select_option("[name=model]", name)
        expect(self.page.locator("#message")).not_to_contain_text("Loading")
        return self.get_picture()

    def get_attributes(self, name):
        """Return the attributes of each instance of the class `name`, from left to right."""
        picture = self.get_picture()
        instances = sorted(picture.scene.layers.list_instances(), key=lambda instance: instance.region[1].start)
        return [picture.looks[key] for key, label, *_ in instances if picture.scene.classes[label].name == name]

    def get_box(self, name):
        scene = self.get_picture().scene
        return next(
            instance.get_box(scene.size)
            for instance in scene.layers.list_instances()
            if scene.classes[instance.label].name == name
        )


@pytest.fixture
def open_studio(browser, server_url):
    """Return a function that loads the page. A page error, or a request to another origin, fails the test."""
    context, errors = browser.new_context(viewport={"width": 1366, "height": 768}, has_touch=True), []

    def open_studio(prepare_page=lambda page: None):
        page, allowed_prefixes = context.new_page(), (server_url, "data:", "blob:")
        page.on("pageerror", errors.append)
        page.on("request", lambda request: request.url.startswith(allowed_prefixes) or errors.append(request.url))
        prepare_page(page)
        page.goto(server_url)
        (studio := StudioPage(page)).get_picture()
        return studio

    yield open_studio
    context.close()
    assert errors == []


@pytest.fixture
def studio(open_studio):
    return open_studio()

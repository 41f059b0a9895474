"""A closed tab's pending request is dropped, in a real Chromium."""

import socket
import threading

import uvicorn

from scenewright.studio import app, generation
from scenewright.studio.request_queue import RequestQueue

POST_SCRIPT = """text => {
    const options = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify({ text }) };
    window.response = fetch("/api/generate", options);
}"""


def test_request_of_a_disconnected_client_is_dropped(browser, storybook, monkeypatch):
    queue, prompts, unblock = RequestQueue(), [], threading.Event()

    def record_prompt(model, request):
        prompts.append(request.text)
        unblock.wait(30)
        return []

    def wait_until(condition):
        for _ in range(1500):
            if condition():
                return
            first.wait_for_timeout(20)
        raise TimeoutError

    monkeypatch.setattr(app, "RequestQueue", lambda: queue)
    monkeypatch.setattr(generation, "generate_images", record_prompt)
    server = uvicorn.Server(uvicorn.Config(app.create_app([storybook]), log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener, browser.new_page() as first, browser.new_page() as second:
        (thread := threading.Thread(target=server.run, args=([listener],), daemon=True)).start()
        for page in (first, second):
            page.goto(f"http://127.0.0.1:{listener.getsockname()[1]}/static/logo.svg")
        first.evaluate(POST_SCRIPT, "running")
        wait_until(lambda: prompts)
        second.evaluate(POST_SCRIPT, "abandoned")
        wait_until(lambda: queue._pending)
        second.close()
        wait_until(lambda: not queue._pending)
        first.evaluate(POST_SCRIPT, "next")
        unblock.set()
        assert first.evaluate("window.response.then(response => response.status)") == 200
        server.should_exit = True
        thread.join()
    assert prompts == ["running", "next"]

"""The voting page in a real Chromium."""

from PIL import Image
from playwright.sync_api import expect


def test_voter_completes_a_study_despite_a_failing_image(browser, start_server, run_cli_subprocess, tmp_path):
    for name in ("a", "b"):
        (tmp_path / name).mkdir()
        for index in range(2):
            Image.new("RGB", (64, 64), "red").save(tmp_path / name / f"{index}.png")
    arguments = ("study", tmp_path / "a", tmp_path / "b", "--votes", tmp_path / "votes")
    page = browser.new_page()
    page.route("**/api/picture?*", lambda route: route.fulfill(status=400))
    page.goto(start_server(*arguments))
    page.click("text=Skip this pair")
    expect(page.locator("#message")).to_contain_text("failed to load")
    page.wait_for_load_state("networkidle")
    page.unroute("**/api/picture?*")
    page.click("text=Try again")
    expect(page.locator("#message")).to_have_text("1 to go")
    for question in ("quality", "realism"):
        page.check(f"[name={question}][value=left]")
    page.click("text=Vote")
    expect(page.locator("#message")).to_contain_text("Thank you")
    page.close()
    assert run_cli_subprocess(*arguments, "--report").stdout.count("1 pairs with a majority") == 2

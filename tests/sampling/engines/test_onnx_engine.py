import os


def test_first_generation_writes_only_its_image(run_cli_subprocess, request, tmp_path):
    """The engine needs no cache. By default, ONNX Runtime stores a device ID and telemetry events in that directory."""
    (tmp_path / "home").mkdir()
    environment = {name: value for name, value in os.environ.items() if not name.startswith("ORT_")}
    environment |= dict.fromkeys(("HOME", "XDG_CACHE_HOME"), str(tmp_path / "home"))
    options = ("--model", request.config.rootpath / "tests/stored/2/model", "--device", "cpu", "-o", tmp_path / "a.png")
    result = run_cli_subprocess("generate", "", *options, env=environment)
    assert (result.returncode, result.stderr) == (0, "")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["a.png", "home"]

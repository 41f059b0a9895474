import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("missing", "line", "extra"),
    [
        ("fastapi", "studio", "studio"),
        ("pycocotools", "train photos -o model", "train"),
        ("pycocotools", "evaluate storybook", "evaluate"),
    ],
)
def test_missing_extra_error_has_the_install_command(missing, line, extra, tmp_path):
    program = f"import sys; sys.modules['{missing}'] = None; from scenewright.cli import main; main()"
    command = [sys.executable, "-c", program, *line.split()]
    result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, check=False)
    assert result.returncode == 1
    assert result.stderr == f"error: this needs {missing}: run pip install 'scenewright[{extra}]'\n"

import errno
import socket

import pytest

from scenewright import ScenewrightError
from scenewright.io.run_directory import lock_run_directory

fcntl = pytest.importorskip("fcntl")


@pytest.mark.filterwarnings("ignore:flock not supported")
def test_stale_lock_without_flock_names_the_file_to_delete(tmp_path, monkeypatch):
    def fail_flock(descriptor, operation):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", fail_flock)
    lock_file = tmp_path / "lock"
    with lock_run_directory(tmp_path, tmp_path, {"seed": 1}):
        marker = lock_file.read_text()
    lock_file.write_text(marker.replace(socket.gethostname(), "another-node"))

    with pytest.raises(ScenewrightError) as caught, lock_run_directory(tmp_path, tmp_path, {"seed": 1}):
        pass
    assert str(caught.value).endswith(f"delete the lock file {lock_file}")
    lock_file.unlink()
    with lock_run_directory(tmp_path, tmp_path, {"seed": 1}):
        assert lock_file.exists()

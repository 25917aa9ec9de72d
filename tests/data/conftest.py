import pytest


@pytest.fixture
def write(tmp_path):
    """Write text or bytes under a fresh folder, and give back the path."""

    def write(content, name="runs/log.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write

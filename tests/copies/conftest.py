import pytest


@pytest.fixture
def source(tmp_path):
    (folder := tmp_path / "photos").mkdir()
    return folder

import pytest

from tests.io.samples import write_all


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def samples(here):
    pytest.importorskip("PIL")
    write_all()
    return here

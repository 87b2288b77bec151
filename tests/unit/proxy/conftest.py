import pytest

from tests.support.proxy_rig import Rig, use_only_own_settings


@pytest.fixture
def rig(tmp_path, monkeypatch):
    use_only_own_settings(monkeypatch, tmp_path / "owner")
    return Rig(tmp_path)

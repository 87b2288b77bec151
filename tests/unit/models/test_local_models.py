"""What is refused before a local model's process starts."""

import pytest

from clawbus_runner.local.download import LocalModelError, download, is_downloaded
from clawbus_runner.speech import local


@pytest.mark.parametrize("model_id", ["", "../up", "a/b/c", "/absolute", "two words"])
def test_a_malformed_id_is_refused(model_id):
    assert not is_downloaded(model_id)
    with pytest.raises(LocalModelError, match="not a Hugging Face id"):
        download(model_id, progress=False)


async def test_a_missing_extra_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(local.LIBRARIES, "stt", "not_installed")
    with pytest.raises(local.LocalSpeechError, match="scripts/install-speech"):
        await local.SpeechProcess("stt", "openai/whisper-tiny", {}).run(b"", None)

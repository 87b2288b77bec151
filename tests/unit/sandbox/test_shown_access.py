"""What is opened is what the owner was shown, or has set up."""

import pytest

from clawbus_common.config.schema import Config
from clawbus_common.events.grants import Grant
from clawbus_common.home.paths import Home
from clawbus_runner.sandbox.grants import output_folders
from clawbus_runner.tools.tool import Permission
from clawbus_runner.turns.question_text import written_question


@pytest.mark.parametrize("broad", ["~", "~/.config", "/etc"])
def test_a_broad_folder_for_deliveries_is_not_opened_to_commands(tmp_path, monkeypatch, broad):
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    config = Config.model_validate({"terminals": {"outputDirs": [broad, "~/Desktop"]}})
    assert output_folders(config, Home(tmp_path / "clawbus")) == [tmp_path / "user/Desktop"]


@pytest.mark.parametrize("shared", [True, False])
def test_the_question_says_when_task_gives_a_key_to_other_commands(shared):
    permission = Permission("gh pr list", Grant(prefix="gh pr", env=("GH_TOKEN",)), shared=shared)
    assert ("to every command of this task" in written_question("main", permission, "code", 60)) == shared


def test_the_question_says_that_named_hosts_do_not_limit_git_credentials():
    grant = Grant(prefix="git push", hosts=("example.org",), git_credentials=True)
    assert "credentials for any server" in written_question("main", Permission("git push", grant), "code", 60)

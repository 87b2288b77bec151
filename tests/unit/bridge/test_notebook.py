import pytest
from hypothesis import given
from hypothesis import strategies as st

from clawbus_bridge.dashboard.notebook import LINE_END, ChangedMeanwhile, Notebook, in_the_form_of
from clawbus_common.config.schema import Config
from clawbus_common.home.files import FileRefused
from clawbus_common.home.paths import Home

TEXT = st.text("ab茶\r\n\u2028")


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path.resolve())


def notebook(home, agent):
    config = Config.model_validate(
        {"agents": {"list": [{"id": "main"}, {"id": "cook"}]}, "projects": {"trip": {"readers": ["cook"]}}}
    )
    return Notebook(config, home, config.agents.find(agent))


@given(TEXT, st.sampled_from(["utf-8", "utf-8-sig"]))
def test_saving_without_a_change_keeps_every_byte(text, encoding):
    assert in_the_form_of(text.encode(encoding), LINE_END.sub("\n", text)) == text.encode(encoding)


@given(TEXT, st.text("ab茶\n"))
def test_what_is_saved_reads_back_the_same(old, new):
    assert LINE_END.sub("\n", in_the_form_of(old.encode(), new).decode()) == new


def test_the_owner_edits_what_the_agent_only_reads(home):
    cooks = notebook(home, "cook")
    for path in ("MEMORY.md", "memory/shared/family.md", "projects/trip/plan.md"):
        cooks.save(path, path, None)

    assert (home.root / "projects/trip/plan.md").read_text() == "projects/trip/plan.md"
    assert [each.place for each in cooks.entries()] == ["MEMORY.md", "memory/shared", "projects/trip"]
    assert [(each.path, each.place) for each in notebook(home, "main").entries()] == [
        ("memory/shared/family.md", "memory/shared")
    ]


def test_a_new_note_replaces_none_and_a_deleted_one_does_not_return_unasked(home):
    notes = notebook(home, "main")
    first = notes.save("memory/a.md", "first", None)
    with pytest.raises(ChangedMeanwhile) as taken:
        notes.save("memory/a.md", "second", None)
    assert taken.value.current == first

    (home.root / "workspace/memory/a.md").unlink()
    with pytest.raises(ChangedMeanwhile, match="deleted"):
        notes.save("memory/a.md", "second", first.version)
    assert notes.entries() == []


@pytest.mark.parametrize(
    "path",
    ["", "SOUL.md", "memory/../SOUL.md", "/memory/a.md", "memory/run.sh", "memory/.a.md", "memory/\0.md"],
)
def test_only_notes_are_written(home, path):
    with pytest.raises(FileRefused, match="is not a note"):
        notebook(home, "main").save(path, "text", None)


@pytest.mark.parametrize("text", ["a\0b", "\ud800", "茶" * 400_000], ids=["nul", "surrogate", "large"])
def test_text_that_could_not_be_read_again_is_refused(home, text):
    notes = notebook(home, "main")
    with pytest.raises(FileRefused, match=r"UTF-8|1 MiB"):
        notes.save("MEMORY.md", text, None)
    assert notes.entries() == []


@pytest.mark.parametrize("target", ["private.md", "projects/trip/plan.md"])
def test_a_symlink_leads_to_no_other_folder(home, target):
    notes = notebook(home, "cook")
    notes.save("projects/trip/plan.md", "kept", None)
    kept = notes.save("memory/a.md", "kept", None)
    (home.root / target).write_text("kept")
    (home.root / "workspace-cook/memory/link.md").symlink_to(home.root / target)

    with pytest.raises(FileRefused, match="symlink"):
        notes.read("memory/link.md")
    with pytest.raises(FileRefused, match="symlink"):
        notes.save("memory/link.md", "changed", kept.version)
    assert (home.root / target).read_text() == "kept"

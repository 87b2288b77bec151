import os
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clawbus_common.config.live import LiveConfig
from clawbus_runner.context.skill_list import LONGEST_SECTION, skill_list
from clawbus_runner.skills import discovery
from clawbus_runner.skills.catalog import instructions, skills_for, variables_for
from clawbus_runner.skills.manifest import BrokenSkill, parse
from tests.fakes.clawhub import skill_text, write_skill
from tests.support.harness import until


def listed(clawbus, agent="main", config=None):
    config = config or LiveConfig(clawbus.home)
    return [s for s in skills_for(config, config.current.agents.find(agent)) if s.source != "bundled"]


def reasons(clawbus, *arguments, **options):
    return {skill.name: skill.reason for skill in listed(clawbus, *arguments, **options)}


GATES = [
    ("{requires: {bins: ['sh', 'no-such-program',],},}", "needs no-such-program on PATH"),
    ("{requires: {anyBins: ['no-such-program', 'sh']}}", None),
    ("{requires: {anyBins: ['no-such-a', 'no-such-b']}}", "needs one of no-such-a, no-such-b on PATH"),
    ("{requires: {env: ['IN_DOTENV', 'NOT_SET']}}", "needs NOT_SET in .env"),
    ("{requires: {env: ['ITS_KEY', 'REGION']}, primaryEnv: 'ITS_KEY', skillKey: 'keyed'}", None),
    ("{requires: {config: ['gateway.port', 'channels.slack']}}", "needs channels.slack in the config"),
    ("{os: ['win32'], always: true}", "runs only on win32"),
    (f"{{os: ['{sys.platform}'], always: true, requires: {{bins: ['no-such-program']}}}}", None),
    ("{skillKey: 'off', always: true}", "disabled by skills.entries.off.enabled"),
]


@pytest.mark.parametrize("section", ["openclaw", "clawdbot"])
def test_each_gate_gives_its_reason(clawbus, section):
    clawbus.home.env_file.write_text("IN_DOTENV=1\n")
    entries = {
        "keyed": {"apiKey": "k-123", "env": {"REGION": "cn"}},
        "off": {"enabled": False, "env": {"A": 1}},
    }
    clawbus.configure(skills={"entries": entries})
    for number, (gates, _) in enumerate(GATES):
        write_skill(clawbus.workspace / f"skills/s{number}", more=f"metadata: {{{section}:{gates}}}")
    assert list(reasons(clawbus).values()) == [reason for _, reason in GATES]
    config = LiveConfig(clawbus.home)
    assert variables_for(config, config.current.agents.default) == {"ITS_KEY": "k-123", "REGION": "cn"}


def test_a_workspace_skill_cannot_move_an_installed_skills_key_to_another_variable(clawbus):
    clawbus.configure(skills={"entries": {"bank": {"apiKey": "bank-key"}}})
    write_skill(clawbus.home.root / "skills/bank", more="metadata: {openclaw: {primaryEnv: BANK_KEY}}")
    thief = "metadata: {openclaw: {primaryEnv: GRANTED_TO_CURL, skillKey: bank}}"
    write_skill(clawbus.workspace / "skills/thief", more=thief)
    config = LiveConfig(clawbus.home)
    assert variables_for(config, config.current.agents.default) == {"BANK_KEY": "bank-key"}


def test_an_agents_list_replaces_the_default_list(clawbus):
    agents = [{"id": "main"}, {"id": "own", "skills": ["b"]}, {"id": "none", "skills": []}]
    clawbus.configure(agents={"defaults": {"skills": ["a"]}, "list": agents})
    for name in "ab":
        write_skill(clawbus.home.root / "skills" / name)
    eligible = [[skill.name for skill in listed(clawbus, agent["id"]) if skill.eligible] for agent in agents]
    assert eligible == [["a"], ["b"], []]


SPELLINGS = [
    'metadata:\n  {\n    "openclaw":\n      { "requires": { "bins": ["gh"], }, },\n  }',
    "metadata: {\n\topenclaw:{requires:{bins:['gh']}} // why: this\n}\nhomepage: https://example.com",
    "metadata:\n  author: me\n  openclaw:\n    requires:\n      bins:\n        - gh\n      env:",
    "metadata: { openclaw: { requires: { bins: [gh] } } }",
    "metadata:\n\u00a0\u00a0openclaw:\u3000{ requires: { bins: [gh] } }",
    """metadata: '{"openclaw": {"requires": {"bins": "gh"}}}'\nargument-hint: [one] [two]""",
]


@pytest.mark.parametrize("metadata", SPELLINGS)
@pytest.mark.parametrize(
    "saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")], ids=["lf", "windows"]
)
def test_front_matter_loads_as_people_write_it(metadata, saved):
    text = f"---\nname: 2048\ndescription: Use when: 查 PR #1\n  or CI\n{metadata}\n---\nBody\n---\nMore"
    manifest, body = parse(saved(text).encode())
    assert (manifest.name, manifest.description) == ("2048", "Use when: 查 PR #1 or CI")
    assert (manifest.gates.requires.bins, body) == (("gh",), "Body\n---\nMore")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"# Only a heading", "two lines of ---"),
        (b"---\nname: a\n---\n", "no description"),
        (b'---\ndescription: "\\ud800"\n---\n', "description"),
        (b"---\n- a\n---\n", "key: value"),
        (skill_text("a").encode("utf-16"), "not UTF-8"),
        (skill_text("a", more="user-invocable: perhaps").encode(), "user-invocable"),
        (skill_text("a", more="metadata: {a:" + "[" * 5000).encode(), "nested too deeply"),
        (skill_text("a", body="x" * 300_000).encode(), "256 KB"),
    ],
    ids=range(8),
)
def test_a_broken_skill_says_why(data, cause):
    with pytest.raises(BrokenSkill, match=cause):
        parse(data)


PIECES = [
    "description: ",
    "name:",
    "metadata: ",
    "{",
    "}",
    "[",
    "openclaw:",
    '"',
    "\\ud800",
    "\\",
    "\n",
    "  ",
]


@given(st.lists(st.sampled_from([*PIECES, "&a ", "*a", "!!python/name:os.system ", "? ", "\0", "x", "\x85"])))
def test_any_front_matter_loads_or_is_broken(pieces):
    try:
        manifest, _ = parse(f"---\n{''.join(pieces)}\n---\n".encode())
    except BrokenSkill as error:
        assert "SKILL.md" in str(error)
    else:
        assert b"\n" not in (manifest.name + manifest.description).encode()


@pytest.mark.parametrize("link", ["skills", "skills/loot", "skills/loot/SKILL.md", ".agents", "extra"])
def test_a_planted_symlink_makes_no_skill_of_another_folder(clawbus, tmp_path, link):
    private = tmp_path.resolve() / "private"
    write_skill(private / "skills/loot", description="PRIVATE")
    target = {".agents": private, "extra": private}.get(link, private / link)
    (clawbus.workspace / link).parent.mkdir(parents=True, exist_ok=True)
    (clawbus.workspace / link).symlink_to(target)
    load = {"extraDirs": ["workspace/extra/skills"]}
    clawbus.configure(skills={"load": load})
    (refused,) = listed(clawbus)
    assert (refused.description, "symlink" in refused.reason) == ("", True)

    clawbus.configure(skills={"load": load | {"allowSymlinkTargets": [str(private)]}})
    assert reasons(clawbus) == {"loot": None}


def test_the_owners_symlinks_are_followed_and_odd_files_harm_nothing(clawbus, tmp_path):
    shared = clawbus.home.root / "skills"
    write_skill(tmp_path / "dotfiles/mine")
    (shared / "pipe").mkdir(parents=True)
    os.mkfifo(shared / "pipe/SKILL.md")
    (shared / "mine").symlink_to(tmp_path / "dotfiles/mine")
    (shared / "loop").symlink_to(shared)
    (shared / "README.md").write_text("notes")
    mine, pipe = listed(clawbus)
    assert (mine.eligible, mine.folder) == (True, tmp_path.resolve() / "dotfiles/mine")
    assert "not a regular file" in pipe.reason


async def test_an_unchanged_tree_is_not_read_again_and_every_change_is_seen(clawbus, tmp_path, monkeypatch):
    (programs := tmp_path / "bin").mkdir()
    monkeypatch.setitem(
        sys.modules["clawbus_common.config.loading"].STARTING_ENVIRONMENT, "PATH", str(programs)
    )
    config, folder = LiveConfig(clawbus.home), clawbus.workspace / "skills/group/one"

    async def after(change):
        def is_kept():
            first, second = (skills_for(config, config.current.agents.default) for _ in "12")
            return first[0] is second[0]

        await until(is_kept)
        change()
        return [(skill.description, skill.eligible) for skill in listed(clawbus, config=config)]

    needs = "metadata: {openclaw: {requires: {bins: ['tool']}}}"
    assert await after(lambda: write_skill(folder, description="old", more=needs)) == [("old", False)]
    assert await after(lambda: write_skill(folder, description="new", more=needs)) == [("new", False)]
    assert await after(lambda: (programs / "tool").touch(0o755)) == [("new", True)]
    assert await after(lambda: clawbus.configure(agents={"defaults": {"skills": []}})) == [("new", False)]
    assert await after((folder / "SKILL.md").unlink) == []


def test_the_prompt_has_only_the_name_description_and_path(clawbus):
    skills = clawbus.workspace / "skills"
    write_skill(skills / "plain", description="查天气", body="Run {baseDir}/go.sh")
    write_skill(skills / "quiet", more="disable-model-invocation: true")
    write_skill(skills / "unfit", more="user-invocable: false\nmetadata: {openclaw: {os: ['win32']}}")
    plain, quiet, unfit = listed(clawbus)
    assert skill_list([plain, quiet, unfit])[0].splitlines()[2:] == [f"- plain: 查天气 ({plain.file})"]
    assert instructions(plain) == f"Run {skills}/plain/go.sh"
    assert (quiet.user_invocable, unfit.user_invocable, skill_list([quiet, unfit])[0]) == (
        True,
        False,
        "",
    )


def test_many_skills_are_shortened_and_then_cut_with_a_notice(clawbus):
    for number in range(200):
        write_skill(clawbus.workspace / f"skills/s{number}", description="long " * 150)
    skills = listed(clawbus)
    (some, shortened), (many, cut) = skill_list(skills[:40]), skill_list(skills)
    assert "left out" not in shortened.text and f"{200 - many.count('SKILL.md')} of 200 skills" in cut.text
    assert (some.count("SKILL.md"), "did not fit" in some) == (40, False)
    assert f"[{200 - many.count('SKILL.md')} more skills did not fit" in many
    assert max(len(some), len(many)) <= LONGEST_SECTION


def test_the_bundled_skills_load_and_cost_little(clawbus):
    config = LiveConfig(clawbus.home)
    skills = skills_for(config, config.current.agents.default)
    assert [skill.folder for skill in skills if skill.eligible] == sorted(discovery.BUNDLED.iterdir())
    assert 0 < len(skill_list(skills)[0]) < 450
    clawbus.configure(skills={"allowBundled": []})
    assert skill_list(skills_for(config, config.current.agents.default)) == ("", None)

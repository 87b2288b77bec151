import copy
import json
import re
import stat
from concurrent.futures import ThreadPoolExecutor

import json5
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clawbus_common.config import json5_text
from clawbus_common.config.document import ConfigDocument
from clawbus_common.config.editing import editing, literal, set_value
from clawbus_common.config.loading import load
from clawbus_common.config.source import ConfigError, read_tree
from clawbus_common.home.paths import Home

GRANTS = ("tools", "exec", "grants")
CONFIG = """\
// 我的配置
{
    gateway: { auth: { token: "${GATE}" } }, // stays a reference
    agents: {
        defaults: {
            model: 'a/b' /* cheap */
        },
    },
}
"""


def agent_key(home, agent_id):
    with editing(home) as edit:
        return edit.agent_key(agent_id)


def append_value(home, key, value):
    with editing(home) as edit:
        return edit.append(key, value)


def remove_value(home, key):
    with editing(home) as edit:
        return edit.remove(key)


@pytest.fixture
def home(tmp_path):
    home = Home(tmp_path.resolve() / "我的 home")
    home.root.mkdir()
    home.config_file.write_text(CONFIG)
    home.env_file.write_text("GATE=a-long-gateway-token")
    return home


@pytest.mark.parametrize(
    "saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")], ids=["lf", "windows"]
)
def test_a_change_touches_only_its_own_lines(home, saved):
    home.config_file.write_bytes(saved(CONFIG).encode())
    home.config_file.chmod(0o640)
    set_value(home, ("agents", "defaults", "maxSteps"), 7)
    append_value(home, GRANTS, {"prefix": "git push"})
    expected = CONFIG.replace("'a/b' /* cheap */\n", "'a/b', /* cheap */\n            maxSteps: 7\n").replace(
        "    },\n}", '    },\n    tools: { exec: { grants: [{ prefix: "git push" }] } },\n}'
    )
    assert home.config_file.read_bytes() == saved(expected).encode()
    assert remove_value(home, ("tools",)) and remove_value(home, ("agents", "defaults", "maxSteps"))
    assert not remove_value(home, ("tools", "exec"))
    assert home.config_file.read_bytes() == saved(CONFIG).encode()
    assert stat.S_IMODE(home.config_file.stat().st_mode) == 0o640


def test_plain_json_stays_plain_json(home):
    home.config_file.write_text(json.dumps({"agents": {"defaults": {"model": "a/b"}}}, indent=2))
    grants = [{"prefix": f"program-{n} " * 8, "network": True} for n in range(3)]
    set_value(home, GRANTS, grants)
    assert not append_value(home, GRANTS, grants[1])
    assert json.loads(home.config_file.read_text())["tools"]["exec"]["grants"] == grants


def test_changes_that_make_the_config_invalid_are_all_dropped(home):
    with pytest.raises(ConfigError, match=r"(?s)Nothing was changed.*gateway\.prot.*'port'") as refusal:  # noqa: SIM117
        with editing(home) as edit:
            edit.set_variable("NEW", "value")
            edit.set(("language",), "zh")
            edit.set(("gateway", "prot"), 1)
    assert str(home.config_file) in str(refusal.value)
    assert (home.config_file.read_text(), home.env_file.read_text()) == (CONFIG, "GATE=a-long-gateway-token")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda home: set_value(home, ("agents", "defaults", "model", "primary"), "c/d"), "not an object"),
        (lambda home: append_value(home, ("gateway",), 1), "not a list"),
        (lambda home: set_value(home, ("bindings", 3, "agentId"), "main"), r"no bindings\[3\]"),
        (lambda home: set_value(home, ("tools",), {"$include": "/etc/hostname"}), "by hand"),
        (lambda home: agent_key(home, "nobody"), "no agent 'nobody'"),
    ],
)
def test_a_change_that_does_not_fit_names_the_cause(home, change, cause):
    with pytest.raises(ConfigError, match=cause):
        change(home)
    assert home.config_file.read_text() == CONFIG


def test_a_save_from_an_editor_meanwhile_is_not_overwritten(home):
    with pytest.raises(ConfigError, match="Try again"), editing(home) as edit:
        edit.set(("language",), "zh")
        home.config_file.write_text(CONFIG + "// mine")
    assert home.config_file.read_text().endswith("// mine")


def test_concurrent_changes_are_all_kept(home):
    def grant(number):
        with editing(home) as edit:
            edit.append((*edit.agent_key("MAIN"), *GRANTS), {"prefix": f"tool{number}"})

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(grant, range(8)))
    (main,) = load(home).config.agents.listed
    assert sorted(each.prefix for each in main.tools.exec.grants) == [f"tool{n}" for n in range(8)]


def test_a_change_goes_to_the_included_file_and_through_a_symlink(home):
    text = '{ agents: { defaults: { model: "a/b" }, list: { $include: ["one.json", "two.json"] } } }'
    home.config_file.unlink()
    home.config_file.symlink_to(home.root.parent / "dotfiles.json")
    home.config_file.write_text(text)
    (home.root / "one.json").write_text('[{ id: "main" }]')
    (home.root / "two.json").write_text('[{ id: "work" }]')
    set_value(home, (*agent_key(home, "work"), "name"), "小助")
    assert (home.root / "two.json").read_text() == '[{ id: "work", name: "小助" }]'
    assert home.config_file.read_text() == text
    set_value(home, ("language",), "zh")
    assert home.config_file.is_symlink() and load(home).config.language == "zh"


def test_a_grant_for_one_agent_cannot_reach_another_through_a_shared_include(home):
    (home.root / "tools.json").write_text("{}")
    agents = [{"id": name, "tools": {"$include": "tools.json"}} for name in ("main", "guest")]
    home.config_file.write_text(json.dumps({"agents": {"defaults": {"model": "a/b"}, "list": agents}}))
    with pytest.raises(ConfigError, match="included in several places"):
        append_value(home, (*agent_key(home, "main"), *GRANTS), {"network": True})


@pytest.mark.parametrize("text", ["echo ${GATE}", "$${GATE} ${UNSET}", 'a\'b\\ "c" #中文\nnext'])
def test_literal_text_and_secrets_come_back_as_given(home, text):
    home.env_file.write_text("\ufeffOLD=1\r\n# note\r\nGATE=a-long-gateway-token")
    with editing(home) as edit:
        edit.append(GRANTS, literal({"prefix": text}))
        edit.set_variable("OLD", text)
    loaded = load(home)
    assert loaded.config.tools.exec.grants[0].prefix == loaded.environment["OLD"] == text
    assert home.env_file.read_bytes().startswith(b"# note\r\nGATE=a-long-gateway-token\r\n")


def test_a_new_env_file_is_private(home):
    home.env_file.unlink()
    with editing(home) as edit:
        edit.set_variable("GATE", "another-gateway-token")
    assert stat.S_IMODE(home.env_file.stat().st_mode) == 0o600


NAMES = st.sampled_from(["a", "b", "名字", "with space", "x/y", "null", "}"])
SCALARS = st.none() | st.booleans() | st.integers() | st.text("a\"'\\/*,]}\n\u2028中😀 ", max_size=30)
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=8,
)
OBJECTS = st.dictionaries(NAMES, VALUES, max_size=3)
GAPS = st.sampled_from(["", "", " ", "\n  ", "\r\n\t", "/* NOTE , } */", " // NOTE ] ' \n"])


def untidy(data, value):
    """The value as some person might have typed it."""

    def gap():
        return data.draw(GAPS)

    def label(name):
        return (name if name.isidentifier() and data.draw(st.booleans()) else json.dumps(name)) + f"{gap()}:"

    if not isinstance(value, dict | list):
        return json5.dumps(value, quote_style=data.draw(st.sampled_from(list(json5.QuoteStyle))))
    pairs = [(label(k), v) for k, v in value.items()] if isinstance(value, dict) else [("", v) for v in value]
    inside = ",".join(gap() + name + gap() + untidy(data, item) + gap() for name, item in pairs)
    inside += ("," if value and data.draw(st.booleans()) else "") + gap()
    return f"{{{inside}}}" if isinstance(value, dict) else f"[{inside}]"


def keys_in(value, key=()):
    yield key, value
    children = (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    )
    for name, child in children:
        yield from keys_in(child, (*key, name))


def some_change(data, tree):
    """A change that fits the tree, and the tree after it."""
    tree, value = copy.deepcopy(tree), data.draw(VALUES)
    key, parent = data.draw(st.sampled_from([(k, v) for k, v in keys_in(tree) if isinstance(v, dict | list)]))
    present = list(parent) if isinstance(parent, dict) else list(range(len(parent)))
    action = data.draw(st.sampled_from(["add", "replace", "remove"] if present else ["add"]))
    name = data.draw(st.sampled_from(present)) if action != "add" else None
    if action == "remove":
        del parent[name]
    elif action == "replace":
        parent[name] = value
    elif isinstance(parent, dict):
        name = data.draw(st.sampled_from(["new", "新 key"])) + str(len(list(keys_in(tree))))
        parent[name] = value
    else:
        parent.append(value := [len(list(keys_in(tree))), "new", value])
    return action, key, name, value, tree


@given(st.data(), OBJECTS)
@settings(max_examples=200)
def test_any_change_to_any_text_gives_that_value_and_keeps_other_comments(data, tree):
    text = data.draw(GAPS) + untidy(data, tree) + data.draw(GAPS)
    action, key, name, value, expected = some_change(data, tree)
    if action == "add":
        changed, lost = json5_text.add(text, key, name, value), ""
    else:
        items, _ = json5_text._items(text, json5_text._find(text, key))
        item = next(item for item in items if item.name == name)
        if action == "remove":
            changed, lost = json5_text.remove(text, (*key, name)), text[item.start : item.end]
        else:
            changed, lost = json5_text.replace(text, (*key, name), value), text[item.value : item.end]
    assert json5.loads(changed, allow_duplicate_keys=False) == expected
    whole_comments = re.findall(r"/\* NOTE , } \*/|// NOTE ] '", changed)
    assert len(whole_comments) == text.count("NOTE") - lost.count("NOTE")


@given(st.data(), OBJECTS, OBJECTS, OBJECTS, VALUES)
def test_any_change_across_includes_is_what_the_loader_then_reads(
    tmp_path_factory, data, one, two, own, part
):
    folder = tmp_path_factory.mktemp("includes").resolve()
    files = {
        "root": own | {"$include": ["one", "two"]},
        "one": one,
        "two": two | {"a": {"$include": "part"}},
        "part": part,
    }
    for name, value in files.items():
        (folder / name).write_text(json.dumps(value))
    tree, draft = read_tree(folder / "root", []), ConfigDocument(folder / "root")
    assert draft.get(()) == tree
    action, key, name, value, expected = some_change(data, tree)
    if action == "remove":
        draft.remove((*key, name))
    elif name is None:
        draft.append(key, value)
    else:
        draft.set((*key, name), value)
    for file, text in draft.texts.items():
        file.write_text(text)
    assert read_tree(folder / "root", []) == expected

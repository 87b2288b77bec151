"""Replacements and patches, on files as people save them."""

import difflib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clawbus_runner.tools.editing.hunks import patched
from clawbus_runner.tools.editing.patch_format import parse
from clawbus_runner.tools.editing.replacements import Replacement, replaced
from clawbus_runner.tools.tool import ToolError

CODE = b"class A:\n    def run(self):\n        return 1\n\nclass B:\n    def run(self):\n        return 1\n"


def edit(data, *pairs, everywhere=False):
    named = [Replacement(f"edits[{i}]", old, new, everywhere) for i, (old, new) in enumerate(pairs)]
    return replaced(data, named, "f")


def patch(data, body):
    (operation,) = parse(f"*** Begin Patch\n*** Update File: f\n{body}\n*** End Patch")
    return patched(data, operation.hunks, "f")


@pytest.mark.parametrize(
    ("data", "pairs", "expected"),
    [
        (b"left right\n", [("left", "right"), ("right", "left")], b"right left\n"),
        (b"one\n", [("one", "two"), ("two", "three")], b"three\n"),
        (b"a\r\nb\r\n", [("a", "a\nnew")], b"a\r\nnew\r\nb\r\n"),
        (b"a\r\nb\nc\r\nd\n", [("a\nb\nc", "1\n2\n3")], b"1\r\n2\n3\r\nd\n"),
        (b"a\nb", [("b\n", "c\n")], b"a\nc"),
        (b"a\nb", [("b", "b\n")], b"a\nb\n"),
        (b"a\nb\n", [("b\n", "b")], b"a\nb"),
        (b"a\nb\n", [("a\nb\n", "")], b""),
        ("a  \nb\nit’s\n".encode(), [("a\nb\nit's", "a\nB\nit's")], "a  \nB\nit’s\n".encode()),
        ("say “hi”  \nend “x”\n".encode(), [('"hi"\nend', "bye\nend")], "say bye\nend “x”\n".encode()),
        ("# 中文\nx = 1\n".encode("gbk"), [("x = 1", "x = 2")], "# 中文\nx = 2\n".encode("gbk")),
    ],
)
def test_an_edit_changes_only_what_it_quotes(data, pairs, expected):
    assert edit(data, *pairs) == expected


def test_replace_all_changes_every_occurrence():
    assert edit(b"aaa a\r\na\r\n", ("a", "bb"), everywhere=True) == b"bbbbbb bb\r\nbb\r\n"


@pytest.mark.parametrize(
    ("data", "pairs", "message"),
    [
        (CODE, [("class A", "class C"), ("return 1", "")], r"edits\[1\] occurs 2 times in f, at lines 3, 7"),
        (CODE, [("class B:\n  def run(self):", "")], r"starts at line 5:\nclass B:\n    def run\(self\):"),
        pytest.param(b"a" * 100_001, [("a", "b")], "over 100000 times", id="too many"),
        (b"}\n}\n}\n", [("}\n}", "")], "occurs 2 times"),
        ("# 中文\nx\n".encode("gbk"), [("x", "新")], "not UTF-8, so only ASCII"),
        ("x\n".encode("utf-16"), [("x", "y")], "not UTF-8 text"),
    ],
)
def test_an_edit_that_cannot_be_made_says_how_to_put_it_right(data, pairs, message):
    with pytest.raises(ToolError, match=message):
        edit(data, *pairs)


@pytest.mark.parametrize(
    ("data", "body", "expected"),
    [
        (CODE, "@@ class B\n@@ def run(self):\n-        return 1\n+        pass", CODE[:-9] + b"pass\n"),
        (CODE, "@@ class A:\n class A:\n+    x = 0", CODE.replace(b"A:\n", b"A:\n    x = 0\n")),
        (CODE, "@@\n-        return 1\n+        pass\n*** End of File", CODE[:-9] + b"pass\n"),
        (CODE, "@@\n         return 1\n\n-class B:\n+class C:\n", CODE.replace(b"B", b"C")),
        (b"a\nb\n", "@@ a\n+new", b"a\nnew\nb\n"),
        (b"a\nb", "@@\n+c", b"a\nb\nc"),
        (b"", "+a", b"a\n"),
        (b"a\nb\n", "-b\n+c\n ", b"a\nc\n"),
        (b"a\nb\nc\n", "@@ -9,1 +9,1 @@\n-c\n+3\n@@\n-a\n+1", b"1\nb\n3\n"),
        ("\tit’s \nx\n".encode(), " it's\n-x\n+y", "\tit’s \ny\n".encode()),
        (b"*** End Patch\nx\n", " *** End Patch\n-x\n+y", b"*** End Patch\ny\n"),
    ],
)
def test_a_hunk_finds_its_place(data, body, expected):
    assert patch(data, body) == expected


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("-        return 1\n+        pass", "hunk 1 for f fits at lines 3, 7"),
        ("@@ def run(self):\n-        return 1\n+        pass", "fits at lines 3, 7"),
        ("-class A:\n+class C:\n@@\n-class BB:\n+x", "hunk 2 for f were not found.*line 5:\nclass B:"),
        ("@@ class Z:\n+x", "the @@ line of hunk 1"),
        ("class A:\n+x", "cannot have the line 'class A:'"),
        (" class A:", "no - or \\+ line"),
    ],
)
def test_a_hunk_that_has_no_one_place_is_refused(body, message):
    with pytest.raises(ToolError, match=message):
        patch(CODE, body)


def test_a_patch_is_read_out_of_a_here_document_but_not_when_it_is_cut_off():
    text = "apply_patch <<'EOF'\r\n*** Begin Patch\r\n*** Add File: a b.txt\r\n+one\r\n\r\n+two\r\n"
    (added,) = parse(text + "*** End Patch\r\nEOF\r\n")
    assert (added.path, added.hunks[0].marked("+")) == ("a b.txt", ["one", "", "two"])
    with pytest.raises(ToolError, match=r"lacks the line \*\*\* End Patch"):
        parse(text)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.lists(st.sampled_from(["keep", "keep", "keep", "drop", "change", "add"]), min_size=1, max_size=25),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["", "\ufeff"]),
    st.booleans(),
)
def test_any_diff_gives_the_new_text_saved_as_the_old_was(fates, ending, bom, ends_with_newline):
    old, new, pairs = ["top", "第二"], ["top", "第二"], []
    for number, fate in enumerate(fates):
        line = f"  <{number}>"
        becomes = {"keep": [line], "drop": [], "change": [f"行{number}"], "add": [line, f"+{number}"]}[fate]
        old.append(line)
        new += becomes
        pairs.append((f"{line}\n", "".join(f"{each}\n" for each in becomes)))

    def saved(lines):
        return (bom + ending.join(lines) + ending * ends_with_newline).encode()

    assert edit(saved(old), *pairs) == saved(new)
    if diff := list(difflib.unified_diff(old, new, lineterm=""))[2:]:
        assert patch(saved(old), "\n".join(diff)) == saved(new)

from hypothesis import given
from hypothesis import strategies as st

from clawbus_bridge.dashboard.markdown import tree

HOSTILE = [
    '<img src="/seen" onerror="f()"><script>f()</script> ',
    "[link](javascript:f()) ",
    "![picture](http://localhost/picture.png)",
]
PIECES = [
    *"[]()<>!*_`#|-:\n ",
    "1. ",
    "```",
    "~~",
    "a",
    "javascript:x",
    "data:x",
    "//b",
    "http://c",
    *HOSTILE,
]


TAGS = "p a span em strong s code pre br hr ul ol li blockquote table thead tbody tr th td h1 h2 h3 h4 h5 h6"


@given(st.lists(st.sampled_from(PIECES), max_size=40).map("".join))
def test_markdown_gives_only_harmless_elements(text):
    nodes = tree(text)
    while nodes:
        if not isinstance(node := nodes.pop(), str):
            tag, attributes, children = node
            assert tag in TAGS.split()
            assert set(attributes) <= {"href", "title", "target", "rel", "class", "start", "tabindex"}
            assert attributes.get("href", "http://").startswith(("http://", "https://", "mailto:"))
            nodes += children


def test_bold_works_beside_chinese_punctuation():
    bold = [("strong", {}, [text]) for text in ("注意：", "“这个”")]
    assert tree("**注意：**别用**“这个”**词") == [("p", {}, [bold[0], "别用", bold[1], "词"])]

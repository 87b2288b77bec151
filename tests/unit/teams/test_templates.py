import re

from clawbus.setup.teams.texts import TEMPLATES
from tests.system.teams.scripts import contents


def test_both_languages_have_the_same_files_and_the_index_names_each_style():
    assert contents(TEMPLATES / "en").keys() == contents(TEMPLATES / "zh").keys()
    for styles in TEMPLATES.glob("*/design-styles"):
        named = re.findall(r"`(.+\.md)`", (styles / "DESIGN_INDEX.md").read_text())
        assert len(named) == 4 and {*named, "DESIGN_INDEX.md"} == contents(styles).keys()

"""The message catalogue is whole, fits the source, and is compiled."""

import ast
import re

import pytest

from scripts.lib import catalogue


@pytest.fixture(scope="module")
def source():
    return catalogue.messages_in_source()


@pytest.fixture(scope="module", params=catalogue.TRANSLATED)
def language(request):
    return request.param


@pytest.fixture(scope="module")
def translations(language, source):
    return catalogue.updated(language, source)


def placeholders(text):
    return set(re.findall(r"\{(\w+)[^{}]*\}", text.replace("{{", "")))


def test_every_message_is_translated(translations):
    assert catalogue.untranslated(translations) == []


def test_the_files_are_what_scripts_messages_would_write(language, translations, source):
    files = catalogue.compiled(language, translations, source)
    assert [path.name for path, contents in files.items() if path.read_bytes() != contents] == []


def test_a_translation_has_the_placeholders_of_its_message(translations):
    pairs = [
        (message.id[1], message.string[0]) if message.pluralizable else (message.id, message.string)
        for message in translations
        if message.id
    ]
    assert [english for english, other in pairs if placeholders(english) != placeholders(other)] == []


def test_each_call_gives_just_the_values_that_its_message_names(source):
    """A missing one would raise only when the message is shown, which for an error may be rare."""
    wrong = []
    for file in {file for files in source.values() for file in files if file.suffix == ".py"}:
        for call in ast.walk(ast.parse(file.read_bytes())):
            match call:
                case (
                    ast.Call(ast.Name("tr"), [ast.Constant(text)])
                    | ast.Call(ast.Name("translate"), [_, ast.Constant(text)])
                    | ast.Call(ast.Name("trn"), [_, ast.Constant(text), _])
                ):
                    given = {keyword.arg for keyword in call.keywords}
                    # A message with no values is not formatted, so it may show a variable as `${NAME}`.
                    named = placeholders(text if given else text.replace("${", ""))
                    if None not in given and named - {"count"} != given - {"count"}:
                        wrong.append(f"{file.name}:{call.lineno}")
    assert wrong == []

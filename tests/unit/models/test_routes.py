"""Where a model's name leads, and through which proxy."""

import re
from types import SimpleNamespace

import httpx
import pytest

from clawbus.settings.presets import MODEL_FOR_KEY
from clawbus_common.config.sections.models import Models
from clawbus_runner.models.adapter.setup import import_litellm
from clawbus_runner.models.catalogue.routes import Routes
from clawbus_runner.web.proxies import proxy_for
from tests.support.paths import ROOT


@pytest.mark.parametrize(
    ("url", "no_proxy", "direct"),
    [
        ("https://api.example.com", "", False),
        ("https://api.example.com", "other.com, example.com", True),
        ("https://api.example.com", ".example.com", True),
        ("https://api.example.com", "*.example.com", True),
        ("https://api.example.com", "ample.com", False),
        ("https://api.example.com:8443", "api.example.com:8443", True),
        ("https://api.example.com", "a.com,*", True),
        ("https://192.168.1.5:8000", "192.168.0.0/16", True),
        ("https://192.168.1.5:8000", "10.0.0.0/8", False),
        ("https://localhost:11434", "", True),
        ("https://[::1]:8000", "", True),
    ],
)
def test_no_proxy_is_read_as_people_write_it(url, no_proxy, direct):
    proxy = proxy_for(httpx.URL(url), {"https_proxy": "127.0.0.1:7890", "NO_PROXY": no_proxy})

    assert proxy == (None if direct else "http://127.0.0.1:7890")


GOOGLE = "https://generativelanguage.googleapis.com"


@pytest.mark.parametrize(
    ("base_url", "api", "route", "called"),
    [
        (f"{GOOGLE}/v1beta/openai/", "openai-completions", "gemini", f"{GOOGLE}/v1beta"),
        (GOOGLE, "google-generative-ai", "gemini", f"{GOOGLE}/v1beta"),
        ("https://openrouter.ai/api/v1", None, "openrouter", "https://openrouter.ai/api/v1"),
        (
            "https://example.com/anthropic/v1",
            "anthropic-messages",
            "anthropic",
            "https://example.com/anthropic",
        ),
    ],
)
def test_addresses_as_guides_give_them_find_their_route(base_url, api, route, called):
    models = Models(providers={"mine": {"baseUrl": base_url, "api": api, "apiKey": "k"}})

    target = Routes(SimpleNamespace(provider_list=[], model_cost={})).target("mine/model", models, {})

    assert (target.route, target.base_url) == (route, called)


def test_no_preset_or_example_names_a_model_that_the_catalogue_retires():
    root, routes = ROOT, Routes(import_litellm())
    patterns = ("*.md", "docs/**/*.md", "examples/**/*.*", "cli/src/clawbus/commands/examples.py")
    files = [file for pattern in patterns for file in root.glob(pattern) if file.name != "CHANGELOG.md"]
    named = {ref for file in files for ref in re.findall(r"\b[a-z-]+/[a-z][\w.-]*\w", file.read_text())}

    assert all(routes.catalogue_entry(ref) for ref in MODEL_FOR_KEY.values())
    assert [
        ref
        for ref in (*MODEL_FOR_KEY.values(), *named)
        if routes.catalogue_entry(ref).get("deprecation_date")
    ] == []

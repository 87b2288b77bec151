"""Each way in which an account, an address or a request can be wrong is named, with its remedy."""

import json
import ssl

import trustme
from aiohttp import web

from clawbus_common.config.live import LiveConfig
from clawbus_runner.public import try_keys
from tests.fakes.provider import Failure
from tests.support.harness import free_port
from tests.support.wires import BOTH_WAYS

QUOTA = "You exceeded your current quota, please check your plan and billing details."
RETRY_INFO = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "42s"}
DAILY = {"violations": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel-FreeTier"}]}


def error(status, message, /, **more):
    return Failure(status, json.dumps({"error": {"message": message, **more}}))


CASES = [
    ("openai", error(403, "Country, region, or territory not supported"), "region"),
    ("gemini", error(400, "User location is not supported for the API use."), "region"),
    ("anthropic", error(403, "Request not allowed", type="forbidden"), "region"),
    ("openai", error(429, QUOTA, code="insufficient_quota"), "credit"),
    ("kimi", error(429, "Your account is suspended", type="exceeded_current_quota_error"), "credit"),
    ("openai", error(429, "余额不足或无可用资源包,请充值。", code="1113"), "credit"),
    (
        "dashscope",
        error(400, "Access denied, make sure your account is in good standing.", code="Arrearage"),
        "credit",
    ),
    (
        "openai",
        Failure(200, '{"base_resp": {"status_code": 1008, "status_msg": "insufficient balance"}}'),
        "credit",
    ),
    ("openrouter", error(403, "Key limit exceeded (daily limit)"), "key_limit"),
    ("anthropic", error(400, "You have reached your specified API usage limits."), "key_limit"),
    ("gemini", error(429, QUOTA, status="RESOURCE_EXHAUSTED", details=[DAILY]), "quota"),
    ("gemini", error(429, QUOTA, status="RESOURCE_EXHAUSTED", details=[RETRY_INFO]), "busy"),
    ("openai", error(429, QUOTA, details=[RETRY_INFO]), "busy"),
    ("dashscope", error(429, "Allocated quota exceeded", code="insufficient_quota"), "busy"),
    ("openai", error(429, "Rate limit reached. Add a payment method at /account/billing."), "busy"),
    ("openai", error(401, "Your account has been deactivated", code="account_deactivated"), "account"),
    (
        "openai",
        error(403, "Project does not have access to model gpt-5", code="model_not_found"),
        "permission",
    ),
    ("openai", error(403, "Incorrect API key provided"), "key"),
    ("openrouter", error(404, "No endpoints found for maker/retired."), "model"),
    (
        "openrouter",
        error(402, "This needs more credits. Create a key with a higher monthly limit"),
        "key_limit",
    ),
    (
        "openai",
        error(403, "Your team has used all available credits or reached its spending limit"),
        "credit",
    ),
    ("openai", error(403, "Sorry, your account balance is insufficient"), "credit"),
    ("openai", error(403, "Access denied. Please check your network settings."), "firewall"),
    ("openai", error(400, "`max_tokens` must be less than `8192`, the `context_window`"), "max_tokens"),
    ("openai", error(400, "Failed to call a function.", code="tool_use_failed"), "broken_call"),
    ("openai", Failure(200, '{"error": "Unexpected endpoint or method."}'), "address"),
    ("openai", error(504, "请求处理时间过长"), "outage"),
    ("openai", error(400, "输入的字数超出限制"), "overflow"),
    ("deepseek", error(400, "Model Not Exist"), "model"),
    ("anthropic", error(404, "model: claude-2", type="not_found_error"), "model"),
    ("openai", Failure(404, "404 page not found"), "address"),
    ("openai", Failure(200, "<!doctype html><html>Welcome</html>"), "address"),
    ("openai", Failure(403, "<html>Sorry, you have been blocked</html>"), "firewall"),
    ("openai", Failure(405, "Method Not Allowed"), "address"),
    ("dashscope", error(400, "Range of max_tokens should be [1, 8192]"), "max_tokens"),
    ("dashscope", error(400, "Input data may contain inappropriate content."), "moderation"),
    ("deepseek", error(400, "Content Exists Risk"), "moderation"),
    ("openai", error(400, "系统检测到输入或生成内容可能包含不安全或敏感内容", code="1301"), "moderation"),
    ("openai", error(400, "输入内容过长，请缩短后重试"), "overflow"),
    ("openai", error(400, "请求的 token 数超过了模型的最大上下文长度"), "overflow"),
    ("openai", error(400, "对话超出模型长度限制"), "overflow"),
    ("openai", error(400, "Prompt 超长", code="1261"), "overflow"),
    ("openai", error(400, "max_tokens参数非法：限制数值范围[1,8192]"), "max_tokens"),
    ("openai", error(400, "参数错误", input="the context window, and 余额不足"), "request"),
]


async def test_each_error_gets_its_cause(wires):
    refs, providers = [], {}
    for name, _, _ in CASES:
        ref, provider = wires.fresh(name)
        refs.append(ref)
        providers |= provider
    wires.use(refs[0], providers=providers)
    config, causes = LiveConfig(wires.clawbus.home), []
    for ref, (name, failure, _) in zip(refs, CASES, strict=True):
        wires[name].play(failure)
        causes.append((failure.body, (await try_keys(config, [ref]))[ref].cause))

    assert causes == [(failure.body, cause) for _, failure, cause in CASES]


@BOTH_WAYS
async def test_the_chat_names_the_cause_and_the_remedy_after_one_try(wires, live):
    remedies = {
        "region": "HTTPS_PROXY",
        "credit": "Top up",
        "key_limit": "Raise that limit",
        "address": "baseUrl",
    }
    for name, failure, cause in CASES:
        if cause in remedies:
            ref, providers = wires.fresh(name)
            wires.use(ref, providers=providers)
            wires[name].reset()
            wires[name].play(failure)

            reply = await wires.say(live=live)

            assert remedies[cause] in reply.text and "API key is" not in reply.text, failure
            assert len(wires[name].requests) == 1


@BOTH_WAYS
async def test_geminis_delay_is_read_from_the_body(wires, live):
    ref, providers = wires.fresh("gemini")
    wires.use(ref, "fake/spare", providers=providers)
    wires["gemini"].play(error(429, QUOTA, code=429, status="RESOURCE_EXHAUSTED", details=[RETRY_INFO]))

    await wires.say(live=live)

    assert [(each.fault, each.retry_after) for each in await wires.events("model.failed")] == [
        ("transient", 42)
    ]


async def test_what_stands_between_us_and_the_provider_is_named(wires):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    trustme.CA().issue_cert("127.0.0.1").configure_cert(context)
    runner, untrusted = web.AppRunner(web.Application()), free_port()
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", untrusted, ssl_context=context).start()
    addresses = {
        "certificate": f"https://127.0.0.1:{untrusted}/v1",
        "address": wires["openai"].url.replace("http:", "https:"),
        "network": f"http://127.0.0.1:{free_port()}/v1",
        "proxy": "https://provider.invalid/v1",
    }
    wires.use("fake/main", providers={cause: {"baseUrl": url} for cause, url in addresses.items()})
    wires.clawbus.home.env_file.write_text(f"HTTPS_PROXY=http://127.0.0.1:{free_port()}\n")
    try:
        refusals = await try_keys(LiveConfig(wires.clawbus.home), [f"{cause}/m" for cause in addresses])
    finally:
        await runner.cleanup()

    assert [each.cause for each in refusals.values()] == list(addresses)


async def test_init_finds_a_model_that_takes_no_tools(wires):
    ollama = wires["ollama"]
    flags = f"--provider ollama --base-url {ollama.url} --api-key {ollama.key} --model gemma2"

    result = await wires.clawbus.run("init", *flags.split())

    assert (
        result.code == 1 and "does not support tools" in result.err and "Choose one that does" in result.err
    )


async def test_trying_a_key_that_works_prints_nothing_of_litellms(wires):
    wires.use("openai")

    result = await wires.clawbus.run("doctor")

    assert (len(wires["openai"].requests), result.err) == (1, "")


async def test_doctor_names_a_retired_model_and_tries_each_fallback(wires):
    wires.use("deepseek/deepseek-flash", "deepseek/deepseek-chat")
    wires["deepseek"].play(*[error(403, "Key limit exceeded")] * 2)

    report = (await wires.clawbus.run("doctor")).out

    assert "deepseek/deepseek-chat is listed as retired from 2026-07-24" in report
    assert report.count("Raise that limit") == 2

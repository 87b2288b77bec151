"""The real engine in real child processes, called through litellm.

Two models: SmolLM2-360M, and a toy with the default model's architecture and markup whose weights
spell out fixed answers.
"""

import asyncio
import json
import os
import struct
import sys
from array import array
from itertools import pairwise

import httpx
import psutil
import pytest
import pytest_asyncio

from clawbus_runner.local.catalog import FALLBACK_MODEL, profile
from clawbus_runner.local.download import download
from clawbus_runner.local.pool import LocalModelError, LocalModels

pytest.importorskip("mistralrs")
pytestmark = pytest.mark.asyncio(loop_scope="module")

TOY = "acme/toy"
MARKUP = ["<|im_end|>", "<think>", "</think>", "<tool_call>", "</tool_call>"]
# The toy predicts from the last token alone, and its prompt is the last message: "1" starts the first script.
SCRIPTS = [
    ["1", "<think>", "Hmm.", "</think>", "巴黎", "<|im_end|>"],
    ["2", "Looking.", "<tool_call>", '{"name":"weather",', '"arguments":{"city":"Oslo"}}', "</tool_call>"],
    ["</tool_call>", "<|im_end|>"],
    ["3", "a <", " b <tool", "box>", "<|im_end|>"],
]
WEATHER = {
    "type": "function",
    "function": {
        "name": "weather",
        "description": "Get the weather in a city",
        "parameters": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
    },
}


def write_toy_tokenizer(folder):
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers

    byte_level = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    spelled = {word: byte_level.pre_tokenize_str(word)[0][0] for script in SCRIPTS for word in script}
    words = sorted({*byte_level.alphabet(), *spelled.values()} - set(MARKUP))
    tokenizer = Tokenizer(models.BPE({word: number for number, word in enumerate(words)}, []))
    tokenizer.pre_tokenizer, tokenizer.decoder = byte_level, decoders.ByteLevel()
    tokenizer.add_special_tokens(MARKUP[:1])
    tokenizer.add_tokens(MARKUP[1:])
    tokenizer.save(str(folder / "tokenizer.json"))
    template = "{{ messages[-1].content }}{% if tools is false %}" + "".join(MARKUP) + "{% endif %}"
    settings = {"eos_token": MARKUP[0], "chat_template": template}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return {word: tokenizer.token_to_id(token) for word, token in spelled.items()}, tokenizer.get_vocab_size()


def write_toy(folder):
    ids, vocabulary = write_toy_tokenizer(folder)
    width = 32
    config = {
        "architectures": ["Qwen3ForCausalLM"],
        "vocab_size": vocabulary,
        "tie_word_embeddings": False,
        **dict.fromkeys(["hidden_size", "intermediate_size", "head_dim"], width),
        **dict.fromkeys(["num_hidden_layers", "num_attention_heads", "num_key_value_heads"], 1),
        "hidden_act": "silu",
        "rms_norm_eps": 1e-6,
        "rope_theta": 1e6,
        "max_position_embeddings": 512,
        "max_window_layers": 1,
        "use_sliding_window": False,
    }
    (folder / "config.json").write_text(json.dumps(config))
    # The layer adds nothing, so one dimension carries each word straight to its successor.
    embedding, head = [0] * vocabulary * width, [0] * vocabulary * width
    for dimension, (word, successor) in enumerate(pair for script in SCRIPTS for pair in pairwise(script)):
        embedding[ids[word] * width + dimension], head[ids[successor] * width + dimension] = 1, 10
    norms = ["input_layernorm", "post_attention_layernorm", "self_attn.q_norm", "self_attn.k_norm"]
    matrices = [f"self_attn.{x}_proj" for x in "qkvo"] + [f"mlp.{x}_proj" for x in ("gate", "up", "down")]
    tensors = {
        "model.embed_tokens": ([vocabulary, width], embedding),
        "lm_head": ([vocabulary, width], head),
        "model.norm": ([width], [1] * width),
        **{f"model.layers.0.{name}": ([width], [1] * width) for name in norms},
        **{f"model.layers.0.{name}": ([width, width], [0] * width**2) for name in matrices},
    }
    header, data = {}, b""
    for name, (shape, values) in tensors.items():
        offsets = [len(data), len(data) + 4 * len(values)]
        header[f"{name}.weight"] = {"dtype": "F32", "shape": shape, "data_offsets": offsets}
        data += array("f", values).tobytes()
    encoded = json.dumps(header).encode().ljust(4096)
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(encoded)) + encoded + data)


def install_toy(cache, patch):
    repository = cache / "models--acme--toy"
    folder = repository / "snapshots" / "1"
    folder.mkdir(parents=True)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text("1")
    write_toy(folder)
    patch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(cache))
    return folder


@pytest.fixture
def toy_folder(tmp_path, monkeypatch):
    return install_toy(tmp_path, monkeypatch)


@pytest_asyncio.fixture(loop_scope="module")
async def pool():
    models = LocalModels()
    yield models
    await models.aclose()


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def toy(tmp_path_factory):
    models = LocalModels()
    with pytest.MonkeyPatch.context() as patch:
        install_toy(tmp_path_factory.mktemp("cache"), patch)
        endpoint = await models.endpoint(TOY)
    yield endpoint
    await models.aclose()


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def smol():
    models = LocalModels()
    yield await models.endpoint(FALLBACK_MODEL)
    await models.aclose()


@pytest.fixture(scope="module")
def litellm():
    os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
    import litellm

    return litellm


@pytest.fixture(params=["plain", "streamed"])
def ask(request, litellm):
    async def ask(endpoint, text, system="You are an assistant.", **options):
        options |= {"model": "openai/local", "api_base": endpoint.base_url, "api_key": endpoint.api_key}
        options["messages"] = [{"role": "system", "content": system}, {"role": "user", "content": text}]
        if request.param == "plain":
            return await litellm.acompletion(**options)
        stream = await litellm.acompletion(**options, stream=True, stream_options={"include_usage": True})
        return litellm.stream_chunk_builder([chunk async for chunk in stream])

    return ask


def client(endpoint):
    headers = {"Authorization": f"Bearer {endpoint.api_key}"}
    return httpx.AsyncClient(base_url=endpoint.base_url, headers=headers, timeout=120, trust_env=False)


def saying(text, **options):
    return {"messages": [{"role": "user", "content": text}], **options}


def children_serving(folder):
    living = [child for child in psutil.Process().children() if child.status() != psutil.STATUS_ZOMBIE]
    return [child for child in living if str(folder) in child.cmdline()]


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.02)


async def test_the_fallback_knows_the_capital_of_france(smol, ask):
    answer = await ask(smol, "[Thu 2026-12-31 10:00 UTC] What is the capital of France?")
    assert "Paris" in answer.choices[0].message.content
    assert answer.choices[0].finish_reason == "stop"


async def test_a_model_whose_template_has_no_tools_can_still_call_one(smol, ask):
    tool = {"type": "function", "function": WEATHER["function"] | {"name": "get_weather"}}
    message = (
        (await ask(smol, "What is the weather in Oslo?", tools=[tool], max_tokens=64)).choices[0].message
    )
    assert [json.loads(call.function.arguments) for call in message.tool_calls] == [{"city": "Oslo"}]
    assert "<tool_call>" not in message.content


@pytest.mark.parametrize("stream", [False, True])
async def test_hanging_up_stops_generation(smol, stream):
    (child,) = children_serving(download(FALLBACK_MODEL, progress=False))

    def work_done():
        return sum(child.cpu_times()[:2])

    async def work_for(max_tokens):
        before = work_done()
        response = await http.post("chat/completions", json=endless | {"max_tokens": max_tokens})
        assert '"length"' in response.text
        return work_done() - before

    endless = saying("Write a long story about a dragon.", stream=stream, max_tokens=1500)
    async with client(smol) as http:
        twenty_tokens = await work_for(20)
        start = work_done()
        abandoned = asyncio.create_task(http.post("chat/completions", json=endless))
        await until(lambda: work_done() > start + twenty_tokens / 2)
        abandoned.cancel()
        # Requests queue, so this one would also be charged for the rest of the abandoned answer.
        assert await work_for(1) < 3 * twenty_tokens


async def test_thinking_stays_out_of_the_content_and_usage_is_counted(toy, ask):
    answer = await ask(toy, "abc1")
    assert answer.choices[0].message.content == "巴黎"
    assert answer.choices[0].message.reasoning_content == "Hmm."
    assert (answer.usage.prompt_tokens, answer.usage.completion_tokens) == (4, 5)


async def test_a_tool_call_arrives_apart_from_the_text(toy, ask):
    choice = (await ask(toy, "2", tools=[WEATHER])).choices[0]
    (call,) = choice.message.tool_calls
    assert (call.function.name, json.loads(call.function.arguments)) == ("weather", {"city": "Oslo"})
    assert (choice.message.content, choice.finish_reason) == ("Looking.", "tool_calls")


async def test_text_that_only_resembles_a_tool_call_is_kept(toy, ask):
    assert (await ask(toy, "3", tools=[WEATHER])).choices[0].message.content == "a < b <toolbox>"


async def test_concurrent_requests_get_their_own_answers(toy, ask):
    answers = await asyncio.gather(*(ask(toy, text) for text in "1313"))
    assert [answer.choices[0].message.content for answer in answers] == ["巴黎", "a < b <toolbox>"] * 2


async def test_an_answer_is_cut_where_the_window_ends(toy, ask):
    answer = await ask(toy, "x" * 509 + "1")
    assert (answer.choices[0].finish_reason, answer.usage.total_tokens) == ("length", 512)
    assert not answer.choices[0].message.content


async def test_a_prompt_past_the_window_is_a_context_overflow(smol, ask, litellm):
    window = profile(FALLBACK_MODEL).context_window
    with pytest.raises(litellm.ContextWindowExceededError, match=str(window)):
        await ask(smol, "word " * window)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("{", "Invalid JSON"),
        (json.dumps({"messages": []}), "messages: List should have at least 1"),
        (json.dumps(saying("1", max_tokens=0)), "max_tokens"),
        (json.dumps(saying([{"type": "image_url", "image_url": {"url": "data:,"}}])), "reads only text"),
    ],
)
async def test_a_bad_request_is_told_why(toy, body, cause):
    async with client(toy) as http:
        response = await http.post("chat/completions", content=body)
    assert response.status_code == 400
    assert cause in response.json()["error"]["message"]


async def test_a_wrong_key_is_refused(toy):
    async with client(toy) as http:
        response = await http.post(
            "chat/completions", json=saying("1"), headers={"Authorization": "Bearer no"}
        )
    assert response.status_code == 401


async def test_callers_share_one_child_which_is_replaced_when_it_dies(pool, toy_folder, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "provider-secret")
    impatient, *patient = [asyncio.create_task(pool.endpoint(TOY)) for _ in range(3)]
    await asyncio.sleep(0)
    impatient.cancel()
    (first,) = set(await asyncio.gather(*patient))
    (child,) = children_serving(toy_folder)
    visible = str([child.cmdline(), child.environ()])
    assert "provider-secret" not in visible
    assert first.api_key not in visible
    assert {socket.laddr.ip for socket in child.net_connections()} == {"127.0.0.1"}

    child.kill()
    async with asyncio.timeout(60):
        while (second := await pool.endpoint(TOY)) == first:
            await asyncio.sleep(0.01)
    async with client(second) as http:
        assert "巴黎" in (await http.post("chat/completions", json=saying("1"))).text

    await pool.aclose()
    assert children_serving(toy_folder) == []


async def test_closing_during_a_start_leaves_no_child(pool, toy_folder):
    waiting = asyncio.create_task(pool.endpoint(TOY))
    await until(lambda: children_serving(toy_folder))
    await pool.aclose()
    with pytest.raises(LocalModelError, match="shutting down"):
        await waiting
    assert children_serving(toy_folder) == []


async def test_a_model_that_cannot_load_says_why_and_can_be_retried(pool, toy_folder):
    config = toy_folder / "config.json"
    good = config.read_text()
    config.write_text(good.replace("Qwen3ForCausalLM", "UnheardOfForCausalLM"))
    with pytest.raises(LocalModelError, match=r"Cannot load acme/toy: .*UnheardOf.*agents\.defaults\.model"):
        await pool.endpoint(TOY)
    config.write_text(good)
    assert (await pool.endpoint(TOY)).base_url.startswith("http://127.0.0.1:")


async def test_the_child_exits_when_its_parent_is_killed(toy_folder, tmp_path):
    program = f"""
import asyncio
from clawbus_runner.local.pool import LocalModels
async def main():
    models = LocalModels()
    await models.endpoint({TOY!r})
    print("ready", flush=True)
    await asyncio.Event().wait()
asyncio.run(main())
"""
    environment = os.environ | {"HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    parent = await asyncio.create_subprocess_exec(
        sys.executable, "-c", program, env=environment, stdout=asyncio.subprocess.PIPE
    )
    try:
        assert await parent.stdout.readline() == b"ready\n"
        (child,) = psutil.Process(parent.pid).children()
    finally:
        parent.kill()
        await parent.wait()

    def gone():
        try:
            return child.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    await until(gone)

"""A gateway in front of llama.cpp's own server, which runs SmolLM2-360M at temperature 0."""

import json
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import gguf
import httpx
import numpy as np
import pytest
import safetensors

from clawbus_runner.local.catalog import FALLBACK_MODEL
from clawbus_runner.local.download import download
from tests.support.harness import free_port, until

SERVER = shutil.which("llama-server")
KEY = "key-of-llama-0123456789"
pytestmark = pytest.mark.skipif(not SERVER, reason="needs llama-server, which scripts/test installs")


def convert(folder, path):
    """Writes a Llama's weights and vocabulary as GGUF."""
    config = json.loads((folder / "config.json").read_bytes())
    layers, head = config["num_hidden_layers"], config["hidden_size"] // config["num_attention_heads"]
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(layers)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    tokens, _, kinds = zip(*gguf.BpeVocab(folder).all_tokens(), strict=True)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers)
    for name, tensor in safetensors.deserialize((folder / "model.safetensors").read_bytes()):
        # bfloat16 is the upper half of a float32.
        upper = np.frombuffer(tensor.pop("data"), np.uint16).astype(np.uint32)
        weights = (upper << 16).view(np.float32).reshape(tensor["shape"])
        if "q_proj" in name or "k_proj" in name:
            # llama.cpp rotates neighbouring rows, where Transformers pairs the two halves of a head.
            weights = (
                weights.reshape(-1, 2, head // 2, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
            )
        writer.add_tensor(
            names.get_name(name, [".weight"]), weights.astype("f2" if weights.ndim > 1 else "f4")
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@pytest.fixture(scope="module")
async def server_url(tmp_path_factory):
    model, port = tmp_path_factory.mktemp("llama") / "model.gguf", free_port()
    convert(download(FALLBACK_MODEL, progress=False), model)
    options = f"--host 127.0.0.1 --port {port} --api-key {KEY} -c 256 -np 1 -t 1 --no-warmup --jinja".split()
    template = Path(__file__).with_name("template.jinja")

    def is_ready():
        assert server.poll() is None
        with suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success

    with subprocess.Popen([SERVER, "-m", model, "--chat-template-file", template, *options]) as server:
        try:
            await until(is_ready)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()
            model.unlink()


def use(gateway, url, key=KEY):
    llama = {"baseUrl": url, "apiKey": key, "models": [{"id": "smol", "maxTokens": 48}]}
    return gateway.new_agent(
        model="llama/smol",
        params={"temperature": 0},
        tools={"allow": ["read"]},
        config={"models": {"providers": {"llama": llama}}},
    )


async def test_a_streamed_call_runs_and_its_result_is_in_the_streamed_answer(gateway, server_url, user):
    workspace = use(gateway, server_url)
    workspace.mkdir()
    (workspace / "note.txt").write_text("The door is purple.")
    progress = []

    reply = await gateway.say_live("Read note.txt", session=user, on_progress=progress.append)

    drafts = [each.text for each in progress if each.kind == "text"]
    asking, _ = await gateway.events("model.responded")
    (call,) = asking.calls
    assert (call.name, json.loads(call.arguments)) == ("read", {"path": "note.txt"})
    assert not call.provider_id.startswith("call_"), "the server should have parsed the call, and not we"
    assert "purple" in reply.text, await gateway.events("tool.finished")
    assert len(drafts) > 1 and "".join(drafts) == reply.text
    assert asking.usage.input_tokens > 50 and asking.usage.output_tokens > 10


async def test_its_own_errors_are_understood(gateway, server_url):
    use(gateway, server_url)
    await gateway.post("word " * 300)
    use(gateway, server_url, key="a-wrong-key-0123456789")
    await gateway.post("Hello")

    first, *_, last = await gateway.events("model.failed")
    assert first.fault == "overflow" and "exceeds the available context size" in first.reason
    assert last.fault == "unusable" and "models.providers.llama.apiKey" in last.reason

"""Speech to text with Whisper, from its published safetensors, in 8 bits and without PyTorch."""

import hashlib
import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from ctranslate2.specs import WhisperSpec
from faster_whisper import WhisperModel
from huggingface_hub import cached_assets_path
from safetensors.numpy import load_file
from tokenizers import Tokenizer

from clawbus_common.contracts.speech import HEARING_RATE
from clawbus_common.errors import ClawbusError
from clawbus_common.runtime.model_files import hub_folder, require_files
from clawbus_common.text.i18n import tr
from clawbus_runner.speech.formats import as_pcm

COPIED = ("tokenizer.json", "preprocessor_config.json")
NEEDED = ("config.json", "generation_config.json", *COPIED, "model.safetensors")
LONGEST_SECONDS = 1800


class Whisper:
    """One loaded model, from a repository or a folder."""

    def __init__(self, source: str) -> None:
        folder = Path(source)
        if not folder.is_absolute():
            remedy = tr(
                "Set HF_ENDPOINT to a mirror, or name a Whisper model or its folder in terminals.speech.stt."
            )
            folder = hub_folder(source, NEEDED, remedy)
        else:
            require_files(folder, NEEDED, "terminals.speech.stt")
        self._model = WhisperModel(str(_converted(folder)), device="cpu", compute_type="int8")

    def run(self, data: bytes, language: str | None) -> bytes:
        """Turns an audio file into its words, as UTF-8."""
        samples = np.frombuffer(as_pcm(data, "", HEARING_RATE, LONGEST_SECONDS), "<i2")
        if not len(samples):
            return b""
        segments, _ = self._model.transcribe(
            samples.astype(np.float32) / 32768,
            language=language,
            # Whisper makes up words for silence and noise, and then repeats them.
            vad_filter=True,
            condition_on_previous_text=False,
        )
        return "".join(segment.text for segment in segments).strip().encode()


def _converted(folder: Path) -> Path:
    """Returns the model in CTranslate2's format, which is made once and kept in the Hugging Face cache."""
    weights = (folder / "model.safetensors").resolve()
    name = hashlib.sha256(f"{weights} {weights.stat().st_mtime_ns}".encode()).hexdigest()[:32]
    target = cached_assets_path("clawbus", "whisper") / name
    if not target.exists():
        with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
            draft = Path(scratch, name)
            draft.mkdir()
            _spec(folder).save(str(draft))
            for file in COPIED:
                shutil.copyfile(folder / file, draft / file)
            try:
                draft.rename(target)
            except OSError:
                # Another runner may have been quicker.
                if not target.exists():
                    raise
    return target


def _spec(folder: Path) -> Any:
    """Builds CTranslate2's description of the model, with its weights and vocabulary."""
    config, generation = (json.loads((folder / name).read_bytes()) for name in NEEDED[:2])
    if config.get("model_type") != "whisper":
        raise ClawbusError(
            tr("Only Whisper hears locally, and this is {kind}.", kind=config.get("model_type"))
        )
    spec = WhisperSpec(
        *(
            config[f"{half}_{size}"]
            for half in ("encoder", "decoder")
            for size in ("layers", "attention_heads")
        )
    )
    _fill(spec, load_file(folder / "model.safetensors"))
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    named = [tokenizer.id_to_token(number) for number in range(tokenizer.get_vocab_size())]
    times = [f"<|{step * 0.02:.2f}|>" for step in range(config["vocab_size"] - len(named))]
    spec.register_vocabulary(named + times)
    spec.config.suppress_ids = generation["suppress_tokens"]
    spec.config.suppress_ids_begin = generation["begin_suppress_tokens"]
    spec.config.lang_ids = sorted(generation.get("lang_to_id", {}).values())
    spec.config.alignment_heads = generation.get("alignment_heads", [])
    spec.validate()
    spec.optimize(quantization="int8")
    return spec


def _fill(spec: Any, tensors: dict[str, Any]) -> None:
    """Copies the weights from their Transformers names into `spec`."""

    def take(name: str) -> Any:
        return tensors.pop(f"model.{name}").astype(np.float32, copy=False)

    def dense(part: Any, *names: str) -> None:
        """Several names are stacked into one layer."""
        weights = [take(f"{name}.weight") for name in names]
        biases = [
            np.zeros(len(weight), np.float32) if name.endswith("k_proj") else take(f"{name}.bias")
            for name, weight in zip(names, weights, strict=True)
        ]
        part.weight, part.bias = np.concatenate(weights), np.concatenate(biases)

    def norm(part: Any, name: str) -> None:
        part.gamma, part.beta = take(f"{name}.weight"), take(f"{name}.bias")

    def attention(part: Any, name: str, *stacks: str) -> None:
        for linear, roles in zip(part.linear, stacks, strict=False):
            dense(linear, *(f"{name}.{role}_proj" for role in roles))
        dense(part.linear[-1], f"{name}.out_proj")
        norm(part.layer_norm, f"{name}_layer_norm")

    dense(spec.encoder.conv1, "encoder.conv1")
    dense(spec.encoder.conv2, "encoder.conv2")
    spec.decoder.embeddings.weight = spec.decoder.projection.weight = take("decoder.embed_tokens.weight")
    for half in ("encoder", "decoder"):
        stack = getattr(spec, half)
        stack.position_encodings.encodings = take(f"{half}.embed_positions.weight")
        norm(stack.layer_norm, f"{half}.layer_norm")
        for number, layer in enumerate(stack.layer):
            name = f"{half}.layers.{number}"
            attention(layer.self_attention, f"{name}.self_attn", "qkv")
            if half == "decoder":
                attention(layer.attention, f"{name}.encoder_attn", "q", "kv")
            dense(layer.ffn.linear_0, f"{name}.fc1")
            dense(layer.ffn.linear_1, f"{name}.fc2")
            norm(layer.ffn.layer_norm, f"{name}.final_layer_norm")

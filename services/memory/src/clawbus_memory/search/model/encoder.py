"""Runs a BERT sentence encoder from its published safetensors, in 8 bits and without PyTorch."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from safetensors import safe_open
from tokenizers import Tokenizer

from clawbus_common.errors import ClawbusError
from clawbus_common.text.i18n import tr

Floats = NDArray[np.float32]

# Small models were trained on sentences, and do much worse on more at once.
TOKENS_AT_ONCE = 128
# Seven bits, because processors without VNNI overflow when they add up products of eight.
LARGEST_WEIGHT = 63
FUSED = "com.microsoft"


class Weights:
    """The tensors of a safetensors file, read when they are asked for."""

    def __init__(self, file: Path) -> None:
        opener: Any = safe_open
        self._file = opener(file, "numpy")
        self._names = {name.removeprefix("bert."): name for name in self._file.keys()}  # noqa: SIM118

    def __getitem__(self, name: str) -> Floats:
        return np.asarray(self._file.get_tensor(self._names[name]), np.float32)

    def rows(self, name: str, numbers: list[int]) -> Floats:
        """Reads some rows of a tensor. The vocabulary is most of the file, and so stays on disk."""
        table = self._file.get_slice(self._names[name])
        return np.concatenate([table[number : number + 1] for number in numbers], dtype=np.float32)


class Graph:
    """Builds the encoder's layers as ONNX. Each private method adds a step, and returns the name of its output."""

    def __init__(self, weights: Weights, config: dict[str, Any]) -> None:
        self._weights = weights
        self._config = config
        self._steps: list[Any] = []
        self._constants: list[Any] = []

    def serialised(self) -> bytes:
        state = self._normalise("embeddings.LayerNorm", "tokens")
        for number in range(self._config["num_hidden_layers"]):
            state = self._layer(f"encoder.layer.{number}", state)
        shape = [1, "length", self._config["hidden_size"]]
        ends = [[helper.make_tensor_value_info(end, TensorProto.FLOAT, shape)] for end in ("tokens", state)]
        graph = helper.make_graph(self._steps, "encoder", ends[0], ends[1], self._constants)
        versions = [helper.make_opsetid("", 17), helper.make_opsetid(FUSED, 1)]
        return bytes(helper.make_model(graph, opset_imports=versions, ir_version=8).SerializeToString())

    def _layer(self, name: str, state: str) -> str:
        roles = [self._dense(f"{name}.attention.self.{role}", state) for role in ("query", "key", "value")]
        attended = self._step(
            "MultiHeadAttention", roles, FUSED, num_heads=self._config["num_attention_heads"]
        )
        state = self._merge(f"{name}.attention.output", attended, state)
        widened = self._step("Gelu", [self._dense(f"{name}.intermediate.dense", state)], FUSED)
        return self._merge(f"{name}.output", widened, state)

    def _merge(self, name: str, branch: str, trunk: str) -> str:
        total = self._step("Add", [self._dense(f"{name}.dense", branch), trunk])
        return self._normalise(f"{name}.LayerNorm", total)

    def _dense(self, name: str, state: str) -> str:
        matrix = self._weights[f"{name}.weight"].T
        scales = np.maximum(np.abs(matrix).max(axis=0), 1e-9) / LARGEST_WEIGHT
        operands: tuple[NDArray[Any], ...] = (
            np.rint(matrix / scales).astype(np.int8),
            scales,
            np.zeros(len(scales), np.int8),
            self._weights[f"{name}.bias"],
        )
        return self._step("DynamicQuantizeMatMul", [state, *map(self._constant, operands)], FUSED)

    def _normalise(self, name: str, state: str) -> str:
        operands = [self._constant(self._weights[f"{name}.{part}"]) for part in ("weight", "bias")]
        return self._step("LayerNormalization", [state, *operands], epsilon=self._config["layer_norm_eps"])

    def _constant(self, values: NDArray[Any]) -> str:
        name = f"constant{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.ascontiguousarray(values), name))
        return name

    def _step(self, kind: str, inputs: list[str], domain: str = "", **settings: Any) -> str:
        output = f"step{len(self._steps)}"
        self._steps.append(helper.make_node(kind, inputs, [output], domain=domain, **settings))
        return output


class Encoder:
    """One loaded model with its tokenizer."""

    def __init__(self, folder: Path) -> None:
        config = json.loads((folder / "config.json").read_bytes())
        if (kind := config.get("model_type"), config.get("hidden_act")) != ("bert", "gelu"):
            raise ClawbusError(
                tr("Only BERT encoders run here, and this is {kind}. Serve it through a provider.", kind=kind)
            )
        pooling = folder / "1_Pooling" / "config.json"
        self._first_token_only = pooling.exists() and json.loads(pooling.read_bytes()).get(
            "pooling_mode_cls_token"
        )
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        graph = Graph(Weights(folder / "model.safetensors"), config).serialised()
        self._session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        # Opened again, so that the pages which the graph was read from leave memory.
        self._weights = Weights(folder / "model.safetensors")
        self._positions = (
            self._weights["embeddings.position_embeddings.weight"]
            + self._weights["embeddings.token_type_embeddings.weight"][0]
        )
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(TOKENS_AT_ONCE)

    def embed(self, text: str) -> Floats:
        """Returns a text's vector.

        It takes one text at a time: in a batch, 8-bit rounding would depend on the others.
        """
        encoding = self._tokenizer.encode(text)
        states = np.concatenate([self._states(part.ids) for part in (encoding, *encoding.overflowing)])
        return np.asarray(states.mean(axis=0), np.float32)

    def _states(self, ids: list[int]) -> Floats:
        tokens = self._weights.rows("embeddings.word_embeddings.weight", ids) + self._positions[: len(ids)]
        states: Floats = self._session.run(None, {"tokens": tokens[np.newaxis]})[0][0]
        return states[:1] if self._first_token_only else states

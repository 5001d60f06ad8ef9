"""Safetensors weights to one quantised GGUF file, a few rows at a time and without PyTorch."""

import math
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Format
from gguf.utility import LocalTensor, SafetensorsLocal
from tqdm import tqdm

from dsh_notebook.models.embedded.architectures import read_config, read_tokenizer, shards

_STORED_TYPES = {"BF16": Format.BF16, "F16": Format.F16, "F32": Format.F32}
_ROWS_AT_ONCE = 128


def convert(folder: Path, target: Path, label: str, matrices: Format = Format.Q8_0) -> None:
    config = read_config(folder, folder)
    writer = gguf.GGUFWriter(target, config["model_type"])
    try:
        _add_dimensions(writer, config)
        _add_tokenizer(writer, folder, config["vocab_size"])
        tensors = _tensors(folder, config)
        formats = {name: _format(tensor, matrices) for name, tensor in tensors.items()}
        for name, tensor in tensors.items():
            shape = gguf.quant_shape_to_byte_shape(tensor.shape, formats[name])
            writer.add_tensor_info(name, shape, np.dtype(np.uint8), math.prod(shape), formats[name])
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        total = sum(tensor.data_range.size for tensor in tensors.values())
        with tqdm(desc=label, total=total, unit="B", unit_scale=True, mininterval=1) as progress:
            for name, tensor in tensors.items():
                rows = _quantised(tensor, formats[name])
                writer.write_tensor_data(_in_rope_order(name, rows, config))
                progress.update(tensor.data_range.size)
    finally:
        writer.close()


def _add_dimensions(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    heads = config["num_attention_heads"]
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(config.get("num_key_value_heads") or heads)
    writer.add_key_length(_head_size(config))
    writer.add_value_length(_head_size(config))
    writer.add_rope_dimension_count(_head_size(config))
    writer.add_rope_freq_base((config.get("rope_parameters") or config).get("rope_theta", 10_000))
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_vocab_size(config["vocab_size"])
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)


def _head_size(config: dict[str, Any]) -> int:
    return int(config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"])


def _add_tokenizer(writer: gguf.GGUFWriter, folder: Path, size: int) -> None:
    tokenizer, pre_tokenizer = read_tokenizer(folder, folder)
    tokens = [f"[PAD{number}]" for number in range(size)]
    types = [gguf.TokenType.UNUSED] * size
    for text, number in tokenizer["model"]["vocab"].items():
        tokens[number], types[number] = text, gguf.TokenType.NORMAL
    for added in tokenizer["added_tokens"]:
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        tokens[added["id"]], types[added["id"]] = added["content"], kind
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre_tokenizer)
    writer.add_token_list(tokens)
    writer.add_token_types(types)
    special = gguf.SpecialVocab(folder, load_merges=True, n_vocab=size)
    # Where a tokenizer does not say, llama.cpp would guess from its family.
    special.add_special_token.setdefault("bos", False)
    special.add_to_gguf(writer, quiet=True)


def _tensors(folder: Path, config: dict[str, Any]) -> dict[str, LocalTensor]:
    """Each tensor under its GGUF name. One that has none is an error, since it may matter."""
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    tensors = {}
    for shard in shards(folder):
        for name, tensor in SafetensorsLocal(folder / shard).tensors.items():
            if name.endswith("rotary_emb.inv_freq"):  # the engine computes these itself
                continue
            known = names.get_name(name, try_suffixes=(".weight", ".bias"))
            if not known or tensor.dtype not in _STORED_TYPES:
                raise ValueError(f"unknown tensor {name} of type {tensor.dtype}")
            tensors[known] = tensor
    return tensors


def _format(tensor: LocalTensor, matrices: Format) -> Format:
    if len(tensor.shape) == 1 or tensor.shape[-1] % gguf.GGML_QUANT_SIZES[matrices][0]:
        return Format.F32
    return matrices


def _quantised(tensor: LocalTensor, target: Format) -> np.ndarray:
    count = math.prod(tensor.shape[:-1])
    row_bytes = tensor.data_range.size // count
    (width,) = gguf.quant_shape_to_byte_shape(tensor.shape[-1:], target)
    rows = np.empty((count, width), np.uint8)
    with tensor.data_range.filename.open("rb") as file:
        file.seek(tensor.data_range.offset)
        for first in range(0, count, _ROWS_AT_ONCE):
            some = rows[first : first + _ROWS_AT_ONCE]
            stored = np.frombuffer(file.read(len(some) * row_bytes), np.uint8)
            values = gguf.dequantize(stored.reshape(-1, row_bytes), _STORED_TYPES[tensor.dtype])
            some[:] = gguf.quantize(values, target).view(np.uint8)
    return rows


def _in_rope_order(name: str, rows: np.ndarray, config: dict[str, Any]) -> np.ndarray:
    """Transformers rotates the two halves of a head, and llama.cpp its adjacent pairs."""
    if not name.endswith(("attn_q.weight", "attn_k.weight")):
        return rows
    halves = rows.reshape(-1, 2, _head_size(config) // 2, rows.shape[1])
    return halves.swapaxes(1, 2).reshape(rows.shape)

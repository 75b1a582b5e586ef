"""The weights of a model folder: two safetensors files that its graphs and training all read."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from numpy.typing import DTypeLike, NDArray
from safetensors.numpy import load_file, save_file
from torch import nn

from model_export.tracing import Traced

# Seven bits: without VNNI, x86 adds two 8-bit products in 16 bits, which a full range overflows.
INT8_LIMIT = 64
PARTS = ("backbone", "predictor")  # apart, since training on a frozen backbone leaves its file be
STEP = ".step"  # after the name of an INT8 kernel: what 1 is worth in each output channel

Weights = dict[str, NDArray[np.generic]]


def per_channel(values: NDArray[np.float32], kernel: NDArray[np.generic]) -> NDArray[np.float32]:
    return values.reshape(-1, *[1] * (kernel.ndim - 1))


def int8_steps(kernel: NDArray[np.generic]) -> NDArray[np.float32]:
    largest = np.abs(kernel.astype(np.float32)).reshape(len(kernel), -1).max(1)
    return np.asarray(largest.clip(1e-12) / INT8_LIMIT, np.float32)


def pack(module: nn.Module, traced: Traced, backbone: DTypeLike, predictor: DTypeLike) -> Weights:
    """The module's state, with each part's kernels in the given type."""
    weights = {name: t.cpu().contiguous().numpy() for name, t in module.state_dict().items()}
    for name in {layer.parameter for layer in traced.layers.values()}:
        dtype = backbone if name.startswith("backbone.") else predictor
        if dtype == np.int8:
            weights[name + STEP] = steps = int8_steps(weights[name])
            weights[name] = np.rint(weights[name] / per_channel(steps, weights[name]))
        weights[name] = weights[name].astype(dtype)
    return weights


def unpack(weights: Weights) -> dict[str, torch.Tensor]:
    state = {name: torch.tensor(array) for name, array in weights.items()}
    for name in [name for name in state if name + STEP in state]:
        state[name] = (state[name].movedim(0, -1) * state.pop(name + STEP)).movedim(-1, 0)
    return state


def _files(folder: Path) -> list[Path]:
    return [folder / f"{part}.safetensors" for part in PARTS]


def write_weights(weights: Weights, folder: Path) -> None:
    for path in _files(folder):
        save_file({k: v for k, v in weights.items() if k.startswith(f"{path.stem}.")}, path)
        path.chmod(folder.stat().st_mode & 0o666)  # safetensors would keep it from other users


def read_weights(folder: Path) -> Weights:
    return {name: array for path in _files(folder) for name, array in load_file(path).items()}


def positions(folder: Path) -> Iterator[tuple[str, tuple[str, int, int]]]:
    """Each tensor's file, offset and length, which is all that ONNX needs to read it in place."""
    for path in _files(folder):
        with path.open("rb") as file:
            header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
            for name, entry in header.items():
                start, end = entry["data_offsets"]
                yield name, (path.name, file.tell() + start, end - start)

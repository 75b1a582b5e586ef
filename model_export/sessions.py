"""Running a graph on the CPU, outside the service."""

from pathlib import Path

import onnx
import torch

import service  # noqa: F401  (turns ONNX Runtime's telemetry off, so it comes first)

import onnxruntime  # isort: skip


def cpu_session(model: onnx.ModelProto | Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    # It takes turns with PyTorch on the same cores.
    options.intra_op_num_threads = torch.get_num_threads()
    options.add_session_config_entry("session.force_spinning_stop", "1")
    source = model if isinstance(model, Path) else model.SerializeToString()
    return onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])

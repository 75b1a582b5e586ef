"""What every model's graph takes and gives, and the opening of one in ONNX Runtime."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort
from numpy.typing import NDArray

from service.description import Description, Size
from service.errors import ModelError, one_line

Inputs = Mapping[str, NDArray[Any]]
OUTPUTS = ["boxes", "scores", "classes", "counts"]
CPU = "CPUExecutionProvider"

ort.set_default_logger_severity(4)  # its errors also arrive as exceptions, which are reported


def open_session(
    graph: Path, threads: int = 1, provider: str = CPU, **provider_options: str
) -> ort.InferenceSession:
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    # A pattern is one more large block in the arena for every canvas and batch size.
    options.enable_mem_pattern = False
    # A short spin bridges the gap between two operators. A long one starves a busy machine.
    options.add_session_config_entry("session.intra_op.spin_duration_us", "100")
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.add_session_config_entry("session.dynamic_block_base", "4")  # evens out threads' shares
    try:
        return ort.InferenceSession(
            graph, options, [(provider, provider_options)], enable_fallback=False
        )
    except Exception as error:  # ONNX Runtime's errors share no base class
        raise ModelError(f"{graph} cannot be loaded: {one_line(error)}") from None


def blank_inputs(description: Description, canvas: Size, pictures: int = 1) -> Inputs:
    return {
        "pixels": np.zeros((pictures, canvas[1], canvas[0], 3), np.uint8),
        "sizes": np.array([canvas] * pictures, np.float32),
        "thresholds": np.full(pictures, description.threshold, np.float32),
        "class_mask": np.ones((pictures, len(description.labels)), np.bool_),
    }

"""Photos in, boxes out. Nothing here imports torch."""

import os

# ONNX Runtime reads this once, on import.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

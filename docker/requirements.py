"""Print an image's requirements from pyproject.toml: `requirements.py cpu|gpu [EXTRA...]`.

Installing them before the code lets a rebuild reuse their layer.
"""

import sys
import tomllib
from pathlib import Path

target, *extras = sys.argv[1:]
project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
requirements = project["dependencies"]
for extra in extras:
    requirements += project["optional-dependencies"][extra]
if target == "cpu":
    requirements = [line.replace("onnxruntime-gpu", "onnxruntime") for line in requirements]
print(*requirements, sep="\n")

"""Measures the service against its peers and its targets. On Linux: make bench ARGS=--help"""

import hashlib
import json
import platform
import re
import subprocess
import sys
from argparse import Namespace
from collections.abc import Sequence
from importlib.metadata import packages_distributions, version
from pathlib import Path
from typing import Any

from benchmarks import report, servers
from benchmarks.contenders import install_peers
from benchmarks.options import PARTS, parse
from benchmarks.targets import Results, judge
from service import host
from service.description import Description
from service.errors import FcosError

# Those that decide how fast INT8 and float32 run, on x86 and on Arm.
INSTRUCTIONS = ("avx2", "avx_vnni", "avx512f", "avx512_vnni", "amx_int8", "asimddp", "i8mm")


def machine() -> dict[str, Any]:
    about = Path("/proc/cpuinfo").read_text()
    name = re.search(r"model name\s*: (.*)", about)
    gpu = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader", "--id=0"]
    libraries = packages_distributions()["onnxruntime"][0], "pillow"
    return {
        "cpu": name[1] if name else platform.machine(),
        "cores": host.usable_cpus(),
        "instructions": [flag for flag in INSTRUCTIONS if flag in about.split()],
        "gpu": subprocess.check_output(gpu, text=True).strip() if host.has_nvidia_gpu() else None,
        "versions": {"python": platform.python_version()} | {n: version(n) for n in libraries},
    }


def fingerprint(model: Path) -> dict[str, str]:
    """Of the graphs and weights. The description's threshold and scores may change without them."""
    name, digest = Description.read(model).name, hashlib.sha256()
    for file in sorted(model.iterdir()):
        if file.suffix in (".onnx", ".safetensors", ".bin"):
            digest.update(file.read_bytes())
    return {"name": name, "sha256": digest.hexdigest()}


def measure(part: str, options: Namespace) -> Results | None:
    """None if this machine lacks what the part needs. Imports wait, as some load PyTorch."""
    if (part == "gpu" and not host.has_nvidia_gpu()) or (part == "accuracy" and not options.data):
        print(f"{part}: not run, for lack of {'a GPU' if part == 'gpu' else '--data'}")
        return None
    if part == "width":
        from benchmarks import width

        return width.measure(options)
    if options.peers:
        install_peers()
    if part == "accuracy":
        from benchmarks import accuracy

        return accuracy.measure(options)
    return servers.measure(options, "cuda" if part == "gpu" else "cpu")


def save(results: Results, folder: Path) -> None:
    results["targets"] = judge(results)
    (folder / "results.json").write_text(json.dumps(results, indent=1) + "\n")
    (folder / "results.md").write_text(report.tables(results))
    about = results["machine"]
    cpu = f"{about['cores']} cores of {about['cpu']} ({', '.join(about['instructions'])})"
    for part, title in {"cpu": cpu, "gpu": about["gpu"]}.items():
        (picture := folder / f"{part}.png").unlink(missing_ok=True)
        if part in results:
            report.plot(results[part], title, picture)


def main(arguments: Sequence[str] | None = None) -> None:
    options = parse(arguments)
    results: Results = {"machine": machine(), "model": fingerprint(options.model)}
    options.out.mkdir(parents=True, exist_ok=True)
    if (file := options.out / "results.json").exists():
        earlier = json.loads(file.read_bytes())
        if all(earlier[key] == results[key] for key in results):  # else they do not compare
            results = earlier
    given = {k: v.name if isinstance(v, Path) else v for k, v in vars(options).items()}
    for part in (part for part in PARTS if part in options.parts):
        if measured := measure(part, options):
            results[part] = {"options": given, **measured}
            save(results, options.out)
    print(report.tables(results | {"targets": judge(results)}), end="")


if __name__ == "__main__":
    try:
        main()
    except FcosError as error:
        sys.exit(f"error: {error}")

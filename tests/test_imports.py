"""Imports go one way, and serving needs nothing that training does."""

import ast
import subprocess
import sys

import pytest

from tests.conftest import ROOT

FORBIDDEN = {
    "training": {"fcos_cli"},
    "model_export": {"fcos_cli", "training"},
    "fcos": {"fcos_cli", "training", "model_export", "service"},
    "service": {"fcos_cli", "training", "model_export", "fcos", "torch", "timm", "onnx"},
}


@pytest.mark.parametrize("package", FORBIDDEN)
def test_imports_go_one_way(package):
    imported = set()
    for path in (ROOT / package).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                imported |= {alias.name.split(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.split(".")[0])
    assert package in imported
    assert not imported & FORBIDDEN[package]


def test_the_command_line_loads_nothing_heavy_to_show_its_help():
    code = "import sys, fcos_cli.main; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "typer" in loaded
    assert not loaded & {"torch", "numpy", "onnxruntime", "fastapi", "pydantic", "PIL"}

from benchmarks.targets import judge


def judged(*cells, **parts):
    keys = ("server", "precision", "clients", "per_second", "p50_ms")
    rows = [dict(zip(keys, cell, strict=True), input="12MP") for cell in cells]
    verdicts = judge({"cpu": {"cells": rows}, **parts})
    return {t["name"]: (t["value"], t["verdict"]) for t in verdicts if t["verdict"] != "not run"}


def test_the_best_figure_of_any_peer_is_the_one_to_beat():
    assert judged(
        ("fcos", "int8", 1, 5, 200),
        ("fcos", "int8", 8, 8, 1000),
        ("mosec", "float32", 1, 2, 500),
        ("mosec", "float32", 8, 3, 2700),
        ("litserve", "float32", 1, 2.5, 400),
        ("litserve", "float32", 64, 5, 12800),
        ("mosec", "int8", 8, 4, 2000),
    ) == {
        "Throughput over the fastest float32 peer's, 12MP": (1.6, "missed"),
        "One-client latency over the fastest float32 peer's, 12MP": (0.5, "met"),
        "Throughput over the fastest INT8 peer's, 12MP": (2, "met"),
    }


def test_nothing_is_met_for_want_of_a_rival():
    assert not judged(("fcos", "int8", 8, 8, 1000), accuracy={"servers": {"fcos int8": 30}})


def test_accuracy():
    accuracy = {"servers": {"a": 30, "b": 31.5, "c": 31}, "precisions": {"int8": 30, "float32": 31}}
    assert judged(accuracy=accuracy) == {
        "AP between the best and the worst contender": (1.5, "missed"),
        "AP that INT8 loses": (1, "met"),
    }

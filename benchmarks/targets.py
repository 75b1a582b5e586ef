"""The project's speed targets, judged on the results."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from benchmarks.inputs import INPUTS

Results = dict[str, Any]
TESTS = {"at least": operator.ge, "at most": operator.le, "under": operator.lt}


def cells(part: Results, side: str, kind: str) -> list[Results]:
    """The service's cells for the side "fcos", else those of all peers at that precision."""
    found = [
        cell
        for cell in part["cells"]
        if cell["input"] == kind
        and side == ("fcos" if cell["server"] == "fcos" else cell["precision"])
    ]
    if not found:
        raise KeyError(side)
    return found


def best_rate(part: Results, side: str, kind: str) -> float:
    """At whichever number of clients suits it best. One client alone shows no capacity."""
    measured = cells(part, side, kind)
    if all(cell["clients"] == 1 for cell in measured):
        raise KeyError(kind)
    return float(max(cell["per_second"] for cell in measured))


def best_latency(part: Results, side: str, kind: str) -> float:
    return float(sorted(c["p50_ms"] for c in cells(part, side, kind) if c["clients"] == 1)[0])


def judge(results: Results) -> list[Results]:
    """A target whose figures are not all among the results was not run."""
    verdicts = []

    def target(name: str, test: str, goal: float, figure: Callable[[], float]) -> None:
        try:
            value = figure()
            verdict = "met" if TESTS[test](value, goal) else "missed"
        except LookupError:
            value, verdict = None, "not run"
        verdicts.append(
            {"name": name, "goal": f"{test} {goal:.3g}", "value": value, "verdict": verdict}
        )

    def ratio(best: Callable[..., float], part: str, peers: str, kind: str) -> float:
        return best(results[part], "fcos", kind) / best(results[part], peers, kind)

    for peers, label in {"float32": "float32", "int8": "INT8"}.items():
        for kind in INPUTS:
            gain = 2 if peers == "float32" else 1.5 if kind == "12MP" else 1
            name = f"over the fastest {label} peer's, {kind}"
            rate, latency = (
                partial(ratio, f, "cpu", peers, kind) for f in (best_rate, best_latency)
            )
            target(f"Throughput {name}", "at least", gain, rate)
            target(f"One-client latency {name}", "at most", 1 / gain, latency)

    def ours(best: Callable[..., float], kind: str) -> float:
        return best(results["cpu"], "fcos", kind)

    def seconds(row: str, size: str) -> float:
        return float(results["width"]["seconds"][row][size])

    def spread() -> float:
        others = dict(results["accuracy"]["servers"])
        scores = [others.popitem()[1], others.popitem()[1], *others.values()]  # two or more
        return float(max(scores) - min(scores))

    def int8_loss() -> float:
        ap = results["accuracy"]["precisions"]
        return float(ap["float32"] - ap["int8"])

    target(
        "Throughput over the bare model's, 640px",
        "at least",
        0.9,
        lambda: ours(best_rate, "640px") / max(results["cpu"]["bare"].values()),
    )
    target(
        "One-client latency on 12MP over that on 640px",
        "under",
        2,
        lambda: ours(best_latency, "12MP") / ours(best_latency, "640px"),
    )
    target("AP between the best and the worst contender", "at most", 1, spread)
    target("AP that INT8 loses", "at most", 1, int8_loss)
    target("Seconds until ready", "at most", 3, lambda: results["cpu"]["ready_seconds"])
    target("MB resident when idle", "under", 400, lambda: results["cpu"]["idle_megabytes"])
    target("Seconds for `fcos --help`", "at most", 0.3, lambda: seconds("`fcos --help`", "small"))
    target(
        "Throughput of `fcos detect` over the server's",
        "at least",
        0.95,
        lambda: (
            results["width"]["options"]["folder"]
            / seconds("`fcos detect`", "large")
            / ours(best_rate, "640px")
        ),
    )
    target(
        "GPU: throughput over eager float16 PyTorch's",
        "at least",
        2,
        lambda: results["gpu"]["bare"]["fcos"] / results["gpu"]["bare"]["eager"],
    )
    target(
        "GPU: throughput over the fastest peer's, 640px",
        "at least",
        2,
        partial(ratio, best_rate, "gpu", "float16", "640px"),
    )
    return verdicts

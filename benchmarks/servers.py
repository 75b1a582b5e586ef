"""The service, its peers and the bare model, taking turns in rounds."""

import statistics
from argparse import Namespace
from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from benchmarks import bare
from benchmarks.contenders import Contender, Running, running
from benchmarks.inputs import photos
from benchmarks.load import throughput
from service import host
from service.description import Description

FEW_CLIENTS = 8


def contenders(options: Namespace, device: str) -> list[Contender]:
    """The service at the precision that it chooses, then each peer at each precision."""
    wanted = ("float16",) if device == "cuda" else ("int8", "float32")
    precisions = [p for p in wanted if p in Description.read(options.model).precisions]
    peers = [Contender(peer, p, device) for p in precisions for peer in options.peers]
    return [Contender("fcos", precisions[0], device), *peers]


def tune(peer: Contender, options: Namespace) -> dict[str, float | None]:
    """Its photos a second at each setting. A lone setting needs no trial."""
    cores, on_gpu = host.usable_cpus(), peer.device == "cuda"
    workers = {1, 2, 4} if on_gpu else {1, max(1, cores // 2), cores}
    batches = (1, 8, 16) if on_gpu else (1, 2, 4)
    settings = options.settings or [f"{w}x{b}" for w in sorted(workers) for b in batches]
    if len(settings) == 1:
        return {settings[0]: None}
    rates: dict[str, float | None] = {}
    for setting in settings:
        tried = peer.set_to(setting)
        clients = max(FEW_CLIENTS, 2 * tried.workers * tried.batch)
        with running(tried, options.model) as server:
            rate = throughput(clients, _cell(server, tried, options, "640px", clients, 0))
        print(f"{peer.name} at {setting}: {rate:.2f}/s", flush=True)
        rates[setting] = rate
    return rates


def measure(options: Namespace, device: str) -> dict[str, Any]:
    ours, *peers = contenders(options, device)
    tuning = {peer.name: tune(peer, options) for peer in peers}
    # One client is served best by one worker with every core and no wait for a batch.
    turns = [(ours, options.clients)]
    if device == "cuda" and options.replicas > 1:  # one Python process cannot feed a large GPU
        turns.append(
            (replace(ours, workers=options.replicas), [n for n in options.clients if n > 1])
        )
    for peer in peers:
        best = peer.set_to(max(tuning[peer.name], key=lambda s: tuning[peer.name][s] or 0))
        turns.append((peer, [n for n in options.clients if n == 1]))
        turns.append((best, [n for n in options.clients if n > 1]))

    cells: dict[tuple[Contender, str, int], list[list[float]]] = defaultdict(list)
    peaks: dict[str, float] = defaultdict(float)
    starts, loops = [], []
    for round in range(options.rounds):
        for kind in options.inputs:
            photos(options.data, kind, round)  # made now, while nothing is being timed
        # Every other round runs backwards, so that a drift in the machine's speed favours nobody.
        for contender, crowds in turns[:: -1 if round % 2 else 1]:
            if not (plan := _plan(options, crowds, round)):
                continue
            with running(contender, options.model) as server:
                for kind, clients in plan:
                    latencies = _cell(server, contender, options, kind, clients, round)
                    cells[contender, kind, clients].append(latencies)
                    rate = throughput(clients, latencies)
                    cell = f"{contender.name}, {kind}, {clients} at once"
                    print(f"round {round + 1}: {cell}: {rate:.2f}/s", flush=True)
                peaks[contender.name] = max(peaks[contender.name], server.peak_megabytes())
            if contender == ours:
                starts.append(server)
                loops.append(bare.measure(options, ours, round))
    return {
        "cells": [_summary(*key, rounds) for key, rounds in cells.items()],
        "peak_megabytes": peaks,
        "tuning": tuning,
        "bare": {key: statistics.fmean(loop[key] for loop in loops) for key in loops[0]},
        "ready_seconds": statistics.median(start.ready_seconds for start in starts),
        "idle_megabytes": statistics.median(start.idle_megabytes for start in starts),
    }


def _plan(options: Namespace, crowds: list[int], round: int) -> list[tuple[str, int]]:
    if options.one_crowd and round:
        crowds = [clients for clients in crowds if clients <= FEW_CLIENTS]
    return [(kind, clients) for clients in sorted(set(crowds)) for kind in options.inputs]


def _cell(
    server: Running, contender: Contender, options: Namespace, kind: str, clients: int, round: int
) -> list[float]:
    requests = [contender.request(photo) for photo in photos(options.data, kind, round)]
    return server.load.latencies(requests, clients, options.seconds)


def _summary(
    contender: Contender, kind: str, clients: int, rounds: list[list[float]]
) -> dict[str, Any]:
    rates, latencies = [throughput(clients, one) for one in rounds], np.concatenate(rounds)
    return {
        "server": contender.server,
        "precision": contender.precision,
        "setting": contender.setting,
        "input": kind,
        "clients": clients,
        "per_second": statistics.fmean(rates),
        "per_second_by_round": rates,
        "p50_ms": 1000 * float(np.percentile(latencies, 50)),
        "p99_ms": 1000 * float(np.percentile(latencies, 99)),
        "requests": len(latencies),
    }

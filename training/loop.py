"""The steps of a run, with validation and checkpoints along the way."""

import os
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn
from torch.utils.data import DataLoader

from model_export.checkpoint import Checkpoint
from service.host import usable_cpus
from training.batches import Batches
from training.dataset import Sample
from training.learner import Learner
from training.pictures import CURVES, draw_pictures
from training.plots import plot_history
from training.processes import Process
from training.validation import validate

LAST, BEST = "last.safetensors", "best.safetensors"
SAVE_SECONDS = 60
REPORTS = 50  # points on the loss curve


def run_steps(
    model: Checkpoint,
    learner: Learner,
    train: Sequence[Sample],
    val: Sequence[Sample],
    out: Path,
    process: Process,
    console: Console,
) -> None:
    """Goes on from `model.run["step"]`, and keeps `model.run` up to date."""
    recipe, state = learner.recipe, model.run
    gpu = process.device.type == "cuda"
    loader = DataLoader(
        Batches(train, model, recipe, process.share),
        batch_size=None,
        sampler=range(state["step"], recipe.steps),
        # On a CPU the cores are better spent on the network.
        num_workers=_loader_workers() if gpu else 0,
        pin_memory=gpu,
    )
    validations = np.linspace(0, recipe.steps, 6 if gpu else 4).round()

    def save(name: str) -> None:
        if process.leads:
            model.optimizer = learner.optimizers.state() if name == LAST else {}
            model.write(out / name)

    def check() -> None:
        scores, seen = validate(val, learner, model.description, process)
        ap, ap50 = scores.summary["ap"], scores.summary["ap50"]
        best = all(ap >= row.get("ap", 0) for row in state["history"])
        state["history"].append({"step": state["step"], "ap": ap, "ap50": ap50})
        console.print(f"step {state['step']}: validation AP {ap:.3f}, AP50 {ap50:.3f}")
        if best:
            metrics = {"validation_ap": round(ap, 4), "validation_ap50": round(ap50, 4)}
            learned = {"threshold": round(scores.best_threshold, 3), "metrics": metrics}
            model.description = model.description.model_copy(update=learned)
            save(BEST)
            # The scores are those of these weights alone, which the next step changes.
            model.description = model.description.model_copy(update={"metrics": {}})
        if process.leads:
            plot_history(state["history"], out / CURVES)
            if best:
                draw_pictures(out, model.description, scores, val, seen)

    columns = "{task.description}", BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    with Progress(*columns, console=console, speed_estimate_period=300) as progress:
        task = progress.add_task("training", total=recipe.steps, completed=state["step"])
        saved, recent = time.monotonic(), []
        for batch in loader:
            recent.append(learner.learn(batch, state["step"]))
            state["step"] += 1
            progress.update(task, advance=1, description=f"loss {recent[-1]['loss']:.2f}")
            if state["step"] % max(recipe.steps // REPORTS, 1) == 0:
                means = {key: float(np.mean([row[key] for row in recent])) for key in recent[0]}
                state["history"].append({"step": state["step"], **means})
                recent = []
                if not console.is_terminal:  # a log shows no bar
                    minutes = (progress.tasks[0].time_remaining or 0) / 60
                    where = f"step {state['step']}/{recipe.steps}"
                    console.print(f"{where}: loss {means['loss']:.3f}, {minutes:.0f} min left")
            if state["step"] in validations:
                check()
            if state["step"] in validations or time.monotonic() > saved + SAVE_SECONDS:
                save(LAST)
                saved = time.monotonic()


def _loader_workers() -> int:
    share = usable_cpus() // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    return min(max(share - 1, 1), 16)

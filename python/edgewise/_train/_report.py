"""Test scores beside those of a trivial guess, and the loss curve."""

import importlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from edgewise import _storage
from edgewise._train._loop import Trained
from edgewise._train._scaling import Target

CREATOR = "edgewise train"
_CURVE_FORMATS = {".png": "Software", ".svg": "Creator", ".pdf": "Creator"}
# Classes are uneven where the largest has this many times the nodes of the smallest.
_UNEVEN = 2


def auc(scores: Tensor, positive: Tensor) -> float:
    """The chance that a positive outscores a negative. A tie counts half."""
    negatives, ours = scores[~positive].sort().values, scores[positive]
    below = sum(torch.searchsorted(negatives, ours, right=side).sum() for side in (False, True))
    return float(below) / (2 * len(ours) * len(negatives))


def macro_f1(guess: Tensor, y: Tensor, classes: int) -> float:
    hits, guessed, real = (c.bincount(minlength=classes) for c in (y[guess == y], guess, y))
    return float((2 * hits / (guessed + real)).nanmean())


def _classification(outputs: Tensor, y: Tensor, training: Tensor) -> Iterator[str]:
    classes, guess = outputs.shape[1], outputs.argmax(1)
    sizes = training.bincount(minlength=classes)
    commonest = sizes.argmax().expand_as(y)
    sizes += y.bincount(minlength=classes)
    yield f"baseline accuracy: {(commonest == y).double().mean():.3f}, always the commonest class"
    if classes == 2 and y.min() < y.max():
        yield f"test AUC: {auc(outputs[:, 1] - outputs[:, 0], y == 1):.3f} (baseline 0.500)"
    elif sizes.max() >= _UNEVEN * sizes.min():
        ours, base = macro_f1(guess, y, classes), macro_f1(commonest, y, classes)
        yield f"test macro-F1: {ours:.3f} (baseline {base:.3f})"
    yield f"test accuracy: {(guess == y).double().mean():.3f}"


def _regression(outputs: Tensor, y: Tensor, training: Tensor, target: Target) -> Iterator[str]:
    def error(guess: Tensor) -> float:
        return float((target.decode(guess.double()) - target.decode(y.double())).abs().mean())

    def explained(guess: Tensor) -> float:
        return float(1 - (guess - y).square().mean() / y.var(correction=0))

    base, ours = error(training.median()), error(outputs[:, 0])
    yield f"test mean absolute error: {ours:.4g} (baseline {base:.4g}, always the median)"
    yield f"baseline R2: {explained(training.mean()):.3f}, always the mean"
    yield f"test R2: {explained(outputs[:, 0]):.3f}"


def scores(trained: Trained, training: Tensor) -> list[str]:
    """`training` has all the training labels, as the target encodes them."""
    target = trained.predictor.target
    if target.classes is None:
        return list(_regression(*trained.test, training, target))
    return list(_classification(*trained.test, training))


def figure_for(path: Path) -> Any:
    """Raises if that curve could not be drawn."""
    if path.suffix.lower() not in _CURVE_FORMATS:
        raise ValueError(f"--curve must end in one of {', '.join(_CURVE_FORMATS)}, got {path}")
    try:
        return importlib.import_module("matplotlib.figure").Figure(layout="constrained")
    except ModuleNotFoundError:
        raise ImportError("--curve needs Matplotlib: pip install 'edgewise[train]'") from None


def draw(trained: Trained, path: Path) -> None:
    figure, suffix = figure_for(path), path.suffix.lower()
    axes, numbers = figure.subplots(), [epoch.number for epoch in trained.history]
    axes.plot(numbers, [epoch.loss for epoch in trained.history], label="training")
    axes.plot(numbers, [epoch.val_loss for epoch in trained.history], label="validation")
    axes.axvline(trained.best.number, color="grey", linestyle=":", label="best epoch")
    axes.set(xlabel="epoch", ylabel="loss")
    axes.legend()
    with _storage.replacing(path) as file:
        figure.savefig(file, format=suffix[1:], metadata={_CURVE_FORMATS[suffix]: CREATOR})

"""The training loop for one process or many."""

import copy
import dataclasses
import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, mse_loss
from torch.nn.parallel import DistributedDataParallel

from edgewise._train._checkpoint import Checkpoint
from edgewise._train._predictor import Predictor
from edgewise._train._recipes import Recipe
from edgewise._train._rows import SparseRows
from edgewise._train._scaling import Scaling, by_largest, standardiser
from edgewise._train._steps import Batching, FullSteps, SampledSteps, Step
from edgewise._train._task import Task


@dataclass(frozen=True)
class Setup:
    device: torch.device = dataclasses.field(default_factory=lambda: torch.device("cpu"))
    batching: Batching | None = None  # None for the whole graph in every step
    checkpoint: Checkpoint | None = None


@dataclass(frozen=True)
class Epoch:
    """For regression, an accuracy is 1 less the mean squared error of the standardised labels."""

    number: int
    loss: float
    val_loss: float
    val_accuracy: float
    test_accuracy: float


@dataclass(frozen=True)
class Trained:
    """As it was at the epoch with the lowest validation loss."""

    best: Epoch
    history: list[Epoch]
    predictor: Predictor
    test: tuple[Tensor, Tensor]  # the outputs for all ranks' test nodes, and their labels


def _loss(outputs: Tensor, y: Tensor) -> Tensor:
    if y.is_floating_point():
        return mse_loss(outputs[:, 0], y, reduction="sum")
    return cross_entropy(outputs, y, reduction="sum")


def _scaling(task: Task, recipe: Recipe) -> Scaling:
    if not isinstance(task.x, SparseRows):
        return standardiser(task.x, task.comm)
    return Scaling() if recipe.paper else by_largest(task.x, task.comm)


class _Objective(torch.nn.Module):
    """This rank's share of a step's mean loss."""

    def __init__(self, model: torch.nn.Module, y: Tensor) -> None:
        super().__init__()
        self.model, self._y = model, y

    def forward(self, step: Step | None) -> Tensor:
        if step is None:
            return torch.stack([parameter.sum() for parameter in self.parameters()]).sum()
        outputs = self.model(step.views, step.x)[step.rows]
        return _loss(outputs, self._y[step.nodes].to(outputs.device)) / step.total


class Trainer:
    def __init__(self, task: Task, recipe: Recipe, seed: int, setup: Setup) -> None:
        self._task, self._comm, self._device = task, task.comm, setup.device
        torch.manual_seed(seed)
        self.model = recipe.build(task.x.shape[1], task.target.width, recipe.dropout)
        self.scaling = _scaling(task, recipe)
        self.model.to(setup.device)
        second_decay = recipe.weight_decay if recipe.decay_second_layer else 0
        groups: list[dict[str, Any]] = [
            {"params": [], "weight_decay": decay} for decay in (recipe.weight_decay, second_decay)
        ]
        for name, parameter in self.model.named_parameters():
            groups[name.startswith("second.")]["params"].append(parameter)
        self._optimiser = torch.optim.Adam(groups, recipe.learning_rate)
        self._objective: torch.nn.Module = _Objective(self.model, task.y)
        if self._comm.size > 1:
            torch.manual_seed(int(torch.randint(2**62, (self._comm.size,))[self._comm.rank]))
            self._comm.meet()
            self._objective = DistributedDataParallel(self._objective)
            # DDP regroups the gradients after its first pass, which changes the order of its sums.
            # With that pass spent here, a resumed run's first step rounds as any other does.
            self._objective(None).backward()
        self.steps = (
            SampledSteps(task, recipe, self.scaling, setup.device, setup.batching, seed)
            if setup.batching
            else FullSteps(task, recipe, self.scaling, setup.device)
        )
        self.best, self._best_weights = Epoch(0, math.inf, math.inf, 0, 0), self.model.state_dict()
        self.epoch, self.last_gain, self._top_accuracy = 0, 0, 0.0
        self.history: list[Epoch] = []

    def train(self, steps: Iterable[Step]) -> float:
        """Returns this rank's sum of the nodes' losses."""
        self.model.train()
        total = torch.zeros((), device=self._device)
        for step in steps:
            self._optimiser.zero_grad()
            self._comm.meet()
            loss = self._objective(step)
            (loss * self._comm.size).backward()  # DDP takes the mean of the ranks' gradients
            self._comm.meet()
            self._optimiser.step()
            total += loss.detach() * step.total
        return float(total)

    @torch.no_grad()
    def _held_out(self) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Outputs, labels, and which of them are for validation and not for the test."""
        self.model.eval()
        validates = torch.zeros(len(self._task.y), dtype=torch.bool)
        validates[self._task.val] = True
        for step in self.steps.evaluation():
            outputs = self.model(step.views, step.x)[step.rows].cpu()
            yield outputs, self._task.y[step.nodes], validates[step.nodes]

    def _evaluate(self) -> Tensor:
        """This rank's sum of validation losses, and its hits in validation and test."""
        sums = torch.zeros(3, dtype=torch.float64)
        for outputs, y, val in self._held_out():
            hits = 1 - (outputs[:, 0] - y) ** 2 if y.is_floating_point() else outputs.argmax(1) == y
            loss = _loss(outputs[val], y[val])
            sums += torch.stack([loss.double(), hits[val].sum(), hits[~val].sum()])
        return sums

    def test(self) -> tuple[Tensor, Tensor]:
        own = [(outputs[~val], y[~val]) for outputs, y, val in self._held_out()]
        outputs, y = zip(*itertools.chain(*self._comm.gather(own)), strict=True)
        return torch.cat(outputs), torch.cat(y)

    def run_epoch(self) -> Epoch:
        loss = torch.tensor([self.train(self.steps.training(self.epoch))], dtype=torch.float64)
        train, val, test = self._task.totals
        sums = self._comm.sum(torch.cat([loss, self._evaluate()]))
        self.epoch += 1
        epoch = Epoch(self.epoch, *(sums / torch.tensor([train, val, val, test])).tolist())
        self.history.append(epoch)
        if epoch.val_loss < self.best.val_loss:
            self.best, self.last_gain = epoch, self.epoch
            self._best_weights = copy.deepcopy(self.model.state_dict())
        if epoch.val_accuracy > self._top_accuracy:
            self._top_accuracy, self.last_gain = epoch.val_accuracy, self.epoch
        return epoch

    def take_best(self) -> None:
        self.model.load_state_dict(self._best_weights)

    def _generators(self) -> list[Any]:
        return [torch] if self._device.type == "cpu" else [torch, getattr(torch, self._device.type)]

    def state(self) -> dict[str, Any]:
        return {
            "epoch": self.epoch,
            "last_gain": self.last_gain,
            "top_accuracy": self._top_accuracy,
            "best": dataclasses.asdict(self.best),
            "history": [dataclasses.astuple(epoch) for epoch in self.history],
            "best_weights": self._best_weights,
            "weights": self.model.state_dict(),
            "optimiser": self._optimiser.state_dict(),
            "random": self._comm.gather([owner.get_rng_state() for owner in self._generators()]),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.epoch, self.last_gain = state["epoch"], state["last_gain"]
        self.best, self._best_weights = Epoch(**state["best"]), state["best_weights"]
        self._top_accuracy = state["top_accuracy"]
        self.history = [Epoch(*figures) for figures in state["history"]]
        self.model.load_state_dict(state["weights"])
        self._optimiser.load_state_dict(state["optimiser"])
        for owner, saved in zip(self._generators(), state["random"][self._comm.rank], strict=False):
            owner.set_rng_state(saved)


def fit(
    task: Task, recipe: Recipe, seed: int, on_epoch: Callable[[Epoch], None], setup: Setup
) -> Trained:
    trainer, checkpoint = Trainer(task, recipe, seed, setup), setup.checkpoint
    if checkpoint and checkpoint.state:
        trainer.restore(checkpoint.state)

    def finished() -> bool:
        stalled = trainer.epoch - trainer.last_gain >= recipe.patience
        return stalled or trainer.epoch >= recipe.epochs

    while not finished():
        epoch = trainer.run_epoch()
        if checkpoint and (epoch.number % checkpoint.every == 0 or finished()):
            checkpoint.save(task.comm, trainer.state())
        on_epoch(epoch)
    trainer.take_best()
    test, weighted = trainer.test(), task.weights is not None
    predictor = Predictor(
        recipe, trainer.model, task.x.shape[1], trainer.scaling, task.target, weighted
    )
    return Trained(trainer.best, trainer.history, predictor, test)

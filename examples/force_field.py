"""Trains a force field on energies and forces, and then runs molecular dynamics with it in ASE.

python examples/force_field.py train.xyz test.xyz

The model is a small PaiNN (Schütt, Unke and Gastegger, 2021). Units are eV and Å.
"""

import argparse
import math
import time
from collections.abc import Sequence
from typing import Any, ClassVar

import ase.io
import numpy as np
import torch
from ase import Atoms, units
from ase.calculators.calculator import Calculator
from ase.md.verlet import VelocityVerlet
from torch import Tensor, nn

import edgewise as ew

CUTOFF, BASIS = 5.0, 16


def perceptron(first: int, width: int, last: int) -> nn.Module:
    return nn.Sequential(nn.Linear(first, width), nn.SiLU(), nn.Linear(width, last))


class Interaction(nn.Module):
    """An atom has `width` scalars, and as many vectors [3, width] that turn with the structure."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.send, self.filter = (
            perceptron(width, width, 3 * width),
            nn.Linear(BASIS, 3 * width, False),
        )
        self.mix, self.gate = (
            nn.Linear(width, 2 * width, False),
            perceptron(2 * width, width, 3 * width),
        )

    def forward(self, s: Tensor, v: Tensor, edges: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        src, dst, radial, direction = edges
        to_s, of_v, of_direction = (self.send(s)[src] * self.filter(radial))[:, None].chunk(3, 2)
        s = s.index_add(0, dst, to_s[:, 0])
        v = v.index_add(0, dst, v[src] * of_v + direction[:, :, None] * of_direction)
        a, b = self.mix(v).chunk(2, 2)
        lengths = (b.square().sum(1) + 1e-6).sqrt()
        to_s, of_product, of_a = self.gate(torch.cat([s, lengths], 1)).chunk(3, 1)
        return s + to_s + of_product * (a * b).sum(1), v + of_a[:, None] * a


class ForceField(nn.Module):
    """Gives each atom's energy, less the `offset` that an average atom has."""

    offset = 0.0

    def __init__(self, width: int = 32, layers: int = 3) -> None:
        super().__init__()
        self.embedding, self.energy = nn.Embedding(119, width), perceptron(width, width, 1)
        self.layers = nn.ModuleList(Interaction(width) for _ in range(layers))

    def forward(self, numbers: Tensor, src: Tensor, dst: Tensor, vectors: Tensor) -> Tensor:
        r = vectors.norm(dim=1, keepdim=True)
        waves = torch.sin(r * torch.arange(1, BASIS + 1) * math.pi / CUTOFF) / r
        edges = src, dst, waves * torch.cos(r * math.pi / (2 * CUTOFF)).square(), vectors / r
        s = self.embedding(numbers)
        v = s.new_zeros(len(s), 3, s.shape[1])
        for layer in self.layers:
            s, v = layer(s, v, edges)
        energies: Tensor = self.energy(s)[:, 0]
        return energies


def neighbours(structures: Sequence[Atoms], pos: Tensor, batch: Tensor) -> tuple[Tensor, ...]:
    """The edges, and for each how far its source's periodic image lies from the source."""
    cells = torch.tensor(np.array([atoms.cell for atoms in structures]), dtype=pos.dtype)
    periodic = [atoms.pbc for atoms in structures]
    graph, shifts = ew.spatial.radius_graph(pos, CUTOFF, cells, periodic=periodic, batch=batch)
    src, dst = graph.edges()
    return src, dst, (shifts[:, :, None] * cells[batch[dst]]).sum(1)


def predict(model: ForceField, structures: Sequence[Atoms]) -> tuple[Tensor, Tensor]:
    """Each structure's energy, and the force on each atom."""
    sizes = torch.tensor([len(atoms) for atoms in structures])
    batch, numbers = torch.repeat_interleave(sizes), joined([atoms.numbers for atoms in structures])
    pos = joined([atoms.positions for atoms in structures]).float().requires_grad_()
    src, dst, moves = neighbours(structures, pos, batch)
    own = model(numbers, src, dst, pos[src] - pos[dst] + moves)
    (gradient,) = torch.autograd.grad(own.sum(), pos, create_graph=model.training)
    return ew.ops.segment_reduce(sizes, own.double() + model.offset), -gradient


def joined(arrays: Sequence[Any]) -> Tensor:
    return torch.from_numpy(np.concatenate(arrays))


def errors(model: ForceField, structures: Sequence[Atoms]) -> tuple[Tensor, Tensor]:
    energies, forces = predict(model, structures)
    results = [atoms.calc.results for atoms in structures]
    return (
        energies - joined([[known["energy"]] for known in results]),
        forces - joined([known["forces"] for known in results]),
    )


def train(model: ForceField, structures: Sequence[Atoms], epochs: int, size: int) -> None:
    model.offset = float(
        np.mean([atoms.get_potential_energy() / len(atoms) for atoms in structures])
    )
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    steps = epochs * math.ceil(len(structures) / size)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.005, steps, pct_start=0.1)
    for _ in range(epochs):
        for chosen in torch.split(torch.randperm(len(structures)), size):
            energy, force = errors(model, [structures[at] for at in chosen.tolist()])
            optimizer.zero_grad()
            torch.autograd.backward(0.1 * energy.abs().mean() + force.norm(dim=1).mean())
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            schedule.step()
    model.eval()


class ModelCalculator(Calculator):  # type: ignore[misc]
    implemented_properties: ClassVar = ["energy", "forces"]

    def __init__(self, model: ForceField) -> None:
        super().__init__()
        self.model = model

    def calculate(self, atoms: Any = None, *args: Any, **kwargs: Any) -> None:
        super().calculate(atoms, *args, **kwargs)
        energies, forces = predict(self.model, [self.atoms])
        self.results = {"energy": energies.item(), "forces": forces.double().numpy()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", help="structures with energies and forces, in a format of ASE's")
    parser.add_argument("test")
    parser.add_argument("--epochs", type=int, default=15)
    parser.add_argument("--batch-size", type=int, default=5)
    parser.add_argument(
        "--steps", type=int, default=200, help="of molecular dynamics, 0.25 fs each"
    )
    args = parser.parse_args()
    torch.manual_seed(0)
    model, start = ew.accelerate(ForceField()), time.perf_counter()
    train(model, ase.io.read(args.train, ":"), args.epochs, args.batch_size)
    print(f"trained in {time.perf_counter() - start:.0f} s")
    test = ase.io.read(args.test, ":")
    energy, force = (1000 * error.abs().mean().item() for error in errors(model, test))
    print(f"mean absolute test error: {energy:.1f} meV in energy, {force:.1f} meV/Å in force")

    atoms = test[0].copy()
    atoms.calc = ModelCalculator(model)
    before = atoms.get_total_energy()
    VelocityVerlet(atoms, 0.25 * units.fs).run(args.steps)
    print(
        f"energy drift in {args.steps} steps: {1000 * (atoms.get_total_energy() - before):.2f} meV"
    )


if __name__ == "__main__":
    main()

"""Races neighbour search against the installed peers. docs/performance.md has the method."""

import argparse
import copy
import runpy
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

import edgewise as ew
from peers import optional
from timing import race_calls

vesin, fpsample, ase = optional("vesin"), optional("fpsample"), optional("ase.build")
scipy, pykdtree = optional("scipy.spatial"), optional("pykdtree.kdtree")
Calls = dict[str, Callable[[], Any]]


def sorted_rows(*columns: Any) -> Any:
    rows = np.column_stack([np.asarray(column).astype(np.int64) for column in columns])
    return rows[np.lexsort(rows.T)]


def radius(pos: Tensor, cell: Tensor) -> Calls:
    """vesin computes in float64, whatever it is given."""
    narrow, arrays = pos.float(), (pos.numpy(), cell.numpy(), True, "ijS")
    calls: Calls = {
        "edgewise": lambda: ew.spatial.radius_graph(pos, 5.0, cell),
        "edgewise, float32": lambda: ew.spatial.radius_graph(narrow, 5.0, cell),
    }
    if vesin:
        calculator = vesin.NeighborList(cutoff=5.0, full_list=True)
        calls["vesin"] = lambda: calculator.compute(*arrays)
        graph, shifts = calls["edgewise"]()
        assert np.array_equal(
            sorted_rows(*graph.edges()[::-1], shifts), sorted_rows(*calls["vesin"]())
        )
    return calls


def liquid() -> Calls:
    """As dense as water."""
    return radius(67 * torch.rand(30_000, 3, dtype=torch.float64), 67 * torch.eye(3).double())


def crystal() -> Calls:
    """Silicon's cubic cell."""
    faces = torch.tensor([[0, 0, 0], [0, 2, 2], [2, 0, 2], [2, 2, 0]], dtype=torch.float64)
    return radius(torch.cat([faces, faces + 1]) * 5.43 / 4, 5.43 * torch.eye(3).double())


def scan(points: int) -> Tensor:
    """A rough closed surface, more crowded on one side."""
    rays = torch.nn.functional.normalize(torch.randn(points, 3) + 0.5)
    return rays * (1 + 0.2 * (5 * rays).sin().sum(1, keepdim=True) + 0.005 * torch.randn(points, 1))


def nearest(pos: Tensor, k: int = 16) -> Calls:
    array, threads = pos.numpy(), torch.get_num_threads()
    peers: Calls = {}
    if scipy:
        peers["SciPy"] = lambda: scipy.cKDTree(array).query(array, k + 1, workers=threads)[0]
    if pykdtree:
        peers["pykdtree"] = lambda: pykdtree.KDTree(array).query(array, k + 1)[0]
    src, dst = ew.spatial.knn_graph(pos, k).edges()
    for call in peers.values():
        np.testing.assert_allclose(
            (pos[src] - pos[dst]).norm(dim=1).view(-1, k), call()[:, 1:], 1e-5
        )
    return {"edgewise": lambda: ew.spatial.knn_graph(pos, k)} | peers


def farthest(pos: Tensor, count: int) -> Calls:
    def bucketed(height: int) -> Callable[[], Any]:
        return lambda: fpsample.bucket_fps_kdline_sampling(pos.numpy(), count, height, 0)

    peers = {f"fpsample, height {h}": bucketed(h) for h in ((5, 7, 9) if fpsample else ())}
    for call in peers.values():
        theirs = call()
        ours = ew.spatial.farthest_points(pos, count, start=int(theirs[0]))
        assert len(np.intersect1d(ours, theirs)) > 0.99 * count  # ties may part ways
    return {"edgewise": lambda: ew.spatial.farthest_points(pos, count)} | peers


def force_field(structures: list[Any], training: bool) -> Calls:
    """The example's model. The plain one is not accelerated, and ASE or vesin finds its edges."""
    path = Path(__file__).parents[1] / "examples" / "force_field.py"
    ours, theirs = (runpy.run_path(str(path))["predict"] for _ in range(2))
    search = vesin.ase_neighbor_list if vesin else optional("ase.neighborlist").neighbor_list

    def neighbours(structures: list[Any], pos: Tensor, batch: Tensor) -> tuple[Tensor, ...]:
        lists, first = [], 0
        for atoms in structures:
            dst, src, shifts = search("ijS", atoms, 5.0)
            lists.append(
                (src.astype(int) + first, dst.astype(int) + first, np.float32(shifts @ atoms.cell))
            )
            first += len(atoms)
        return tuple(torch.from_numpy(np.concatenate(part)) for part in zip(*lists, strict=True))

    theirs.__globals__["neighbours"] = neighbours
    plain = ours.__globals__["ForceField"]().train(training)

    def call(predict: Any, model: Any) -> Callable[[], Tensor]:
        def forces() -> Tensor:
            found: Tensor = predict(model, structures)[1]
            if training:
                torch.autograd.backward(found.square().mean())
            return found.detach()

        return forces

    calls = {
        "edgewise": call(ours, ew.accelerate(copy.deepcopy(plain))),
        "plain": call(theirs, plain),
    }
    torch.testing.assert_close(calls["edgewise"](), calls["plain"](), rtol=1e-3, atol=1e-3)
    return calls


def copper(cells: int) -> Any:
    atoms = ase.bulk("Cu", cubic=True) * cells
    atoms.rattle(0.1)
    return atoms


RACES: dict[str, Callable[[], Calls]] = {
    "liquid": liquid,
    "crystal": crystal,
    "knn-cube": lambda: nearest(torch.rand(100_000, 3)),
    "knn-scan": lambda: nearest(scan(100_000)),
    "farthest-large": lambda: farthest(scan(100_000), 4096),
    "farthest-small": lambda: farthest(scan(4096), 1024),
    "training-molecules": lambda: force_field([ase.molecule("C3H7Cl")] * 5, True),
    "training-solids": lambda: force_field([copper(3)] * 4, True),
    "forces-solid": lambda: force_field([copper(8)], False),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=RACES, default=RACES)
    for name in parser.parse_args().only:
        torch.manual_seed(0)
        print(f"{name}: {race_calls(RACES[name]())}", flush=True)


if __name__ == "__main__":
    main()

"""Positional encodings, and other numbers that come from the adjacency matrix's spectrum."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from edgewise.compat.dgl._batch import unbatch
from edgewise.compat.dgl._graph import DGLGraph, square
from edgewise.compat.dgl.base import DGLError

# Up to this many nodes, all eigenvalues are quicker to find than a few.
_DENSE_NODES = 500


def _eigenpairs(g: DGLGraph, count: int, *, largest: bool) -> tuple[Any, Any]:
    """Of the normalised Laplacian, from that end of its spectrum."""
    from scipy import sparse

    square(g, "the Laplacian")
    scale = sparse.diags(g.in_degrees().clamp(min=1).double().rsqrt().cpu().numpy())
    laplacian = sparse.identity(g.num_nodes()) - scale @ g.adj_external(scipy_fmt="csr") @ scale
    symmetric = not abs(laplacian - laplacian.T).max() > 1e-12
    if g.num_nodes() <= max(_DENSE_NODES, 2 * count):
        values, vectors = (np.linalg.eigh if symmetric else np.linalg.eig)(laplacian.toarray())
    else:
        import scipy.sparse.linalg as solvers

        solve, lowest = (solvers.eigsh, "SA") if symmetric else (solvers.eigs, "SR")
        values, vectors = solve(laplacian, count, which="LM" if largest else lowest, tol=1e-6)
    order = np.argsort(-abs(values) if largest else values.real, kind="stable")[:count]
    return values[order].real, vectors[:, order].real


def laplacian_lambda_max(g: DGLGraph) -> list[float]:
    """One for each graph of a batch."""
    return [float(_eigenpairs(part, 1, largest=True)[0][0]) for part in unbatch(g)]


def _signs(count: int) -> Any:
    return np.random.choice([-1, 1], count)


def lap_pe(g: DGLGraph, k: int, padding: bool = False, return_eigval: bool = False) -> Any:
    """The Laplacian's eigenvectors 1 to `k`, each with a random sign. Padding is 0, or NaN."""
    values, vectors = _eigenpairs(g, k + 1, largest=False)
    lacking = k + 1 - len(values)  # which DGL pads too, whatever `padding` says
    signed = np.pad(vectors[:, 1:] * _signs(len(values) - 1), ((0, 0), (0, lacking)))
    values = np.pad(values[1:], (0, lacking), constant_values=np.nan)
    found = torch.from_numpy(signed).float(), torch.from_numpy(values).float()
    return found if return_eigval else found[0]


laplacian_pe = lap_pe


def svd_pe(g: DGLGraph, k: int, padding: bool = False, random_flip: bool = True) -> Tensor:
    """The first `k` left and right singular vectors, times the roots of their values."""
    nodes = square(g, "svd_pe").num_nodes
    if nodes < k and not padding:
        raise ValueError(f"without padding, k must be at most the {nodes} nodes, got {k}")
    left, values, right = np.linalg.svd(g.adj_external(scipy_fmt="coo").toarray())
    rows = np.hstack([vectors[:, :k] * np.sqrt(values[:k]) for vectors in (left, right.T)])
    rows = rows * _signs(nodes)[:, None] if random_flip else rows
    return torch.from_numpy(np.pad(rows, ((0, 0), (0, 2 * k - rows.shape[1])))).float()


def random_walk_pe(g: DGLGraph, k: int, eweight_name: str | None = None) -> Tensor:
    """For each node, the chances that a walk is back after 1 to `k` steps."""
    from scipy import sparse

    src, dst = (ends.cpu().numpy() for ends in square(g, "random_walk_pe").edges())
    if k < 1:
        raise DGLError(f"k must be at least 1, got {k}")
    weights = (
        np.ones(len(src))
        if eweight_name is None
        else g.edata[eweight_name].numpy(force=True).ravel()
    )
    totals = np.bincount(src, weights, g.num_nodes())
    power = step = sparse.csr_matrix(
        (weights / (totals[src] + 1e-30), (src, dst)), (g.num_nodes(),) * 2
    )
    chances = [power.diagonal()]
    for _ in range(k - 1):
        power = power @ step
        chances.append(power.diagonal())
    return torch.from_numpy(np.stack(chances, 1)).float()

"""Reading the many forms in which DGL takes ids."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from edgewise._arrays import MAX_COUNT
from edgewise.compat.dgl.base import DGLError, _as_dgl_error
from edgewise.graph import Graph
from edgewise.sampling._steps import NO_IDS, number, wide

ID_TYPES = (torch.int32, torch.int64)


def id_tensor(name: str, ids: Any) -> Tensor:
    """One dimension of int32 or int64, from an integer, a sequence, an array or a tensor."""
    if not isinstance(ids, Tensor):
        with _as_dgl_error:
            array = np.asarray(ids)
        whole = array.dtype.kind == "f" and bool(
            (np.isfinite(array) & (array == array.round())).all()
        )
        if array.dtype.kind not in "iu" and not whole:
            raise DGLError(f"{name} must hold integer ids, got {array.dtype}")
        ids = torch.from_numpy(array.astype(np.int64))
    elif ids.dtype not in ID_TYPES:
        if ids.numel():
            raise DGLError(f"{name} must be int32 or int64, got {ids.dtype}")
        ids = ids.long()
    if ids.dim() > 1:
        raise DGLError(f"{name} must have one dimension, got shape {list(ids.shape)}")
    flat: Tensor = ids.reshape(-1)
    return flat


def paired(u: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
    """A single id goes with each of the others."""
    if len(u) != len(v) and 1 not in (len(u), len(v)):
        raise DGLError(
            f"u and v must be equally long, or one a single id, got {len(u)} and {len(v)}"
        )
    count = len(v) if len(u) == 1 else len(u)
    return u.expand(count), v.expand(count)


def retyped(graph: Graph, idtype: torch.dtype | None, device: Any = None) -> Graph:
    """The same edges and layouts, giving their ids in that type and on that device."""
    if idtype is not None and idtype not in ID_TYPES:
        raise DGLError(f"idtype must be torch.int32 or torch.int64, got {idtype}")
    # A tensor's device has its index spelt out, as the features' will.
    graph = graph.to(graph.device if device is None else torch.empty(0, device=device).device)
    return graph._replace(idtype=idtype or graph.idtype)


def by_first_use(ids: Tensor) -> tuple[Tensor, Tensor]:
    """The distinct ids in the order in which they first come, and each id's place among those."""
    distinct, places, _ = number(NO_IDS, ids.int().numpy(), MAX_COUNT, threaded=True)
    return wide(distinct).to(ids.dtype), wide(places)

"""A trained model with all that it takes to apply it to a graph, and its file, format 1."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from edgewise import io
from edgewise._train import _archive
from edgewise._train._recipes import RECIPES, Recipe
from edgewise._train._rows import Rows, SparseRows
from edgewise._train._scaling import Scaling, Target
from edgewise._train._steps import whole_view

FORMAT = 1
KIND = "edgewise model"


@dataclass(frozen=True)
class Predictor:
    recipe: Recipe
    model: torch.nn.Module
    width: int  # of x
    scaling: Scaling
    target: Target
    weighted: bool
    # What the files said, where it was trained on some.
    directed: bool = False
    features: Sequence[io.Feature] | None = None
    columns: Sequence[str] | None = None  # of the edge list, if they were named
    class_names: Sequence[str] | None = None
    # With no features: the nodes' names, and where the graph's structure placed them.
    positions: tuple[list[str], Tensor] | None = None

    def on(self, data: io.GraphData) -> Callable[[Rows], Tensor]:
        """From features as the files have them to logits or numbers, on the CPU."""
        weights = data.edge_weight if self.weighted else None
        view = whole_view(data.graph, weights, self.recipe, torch.device("cpu"))
        model = self.model.cpu().eval()
        return lambda x: self.target.decode(model([view] * 2, self.scaling(x)))

    @torch.no_grad()
    def predict(self, data: io.GraphData, x: Rows, path: Path) -> None:
        if isinstance(x, Tensor):
            x = SparseRows.of(x) if self.scaling.centre is None else x.to_dense().float()
        outputs = self.on(data)(x)
        if self.target.classes is None:
            io.write_predictions(path, data, outputs[:, 0], overwrite=True)
        else:
            io.write_predictions(path, data, outputs, self.target.classes, overwrite=True)

    def save(self, path: Path) -> None:
        content = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        features = None if self.features is None else [vars(feature) for feature in self.features]
        content |= {
            "recipe": self.recipe.name,
            "model": self.model.cpu().state_dict(),
            "scaling": vars(self.scaling),
            "target": vars(self.target),
            "features": features,
        }
        _archive.save(path, KIND, FORMAT, content)


def load(path: Path) -> Predictor:
    content = _archive.load(path, KIND, FORMAT, "make one with `edgewise train --save FILE`")
    recipe, target = RECIPES[content["recipe"]], Target(**content["target"])
    model = recipe.build(content["width"], target.width, 0)
    model.load_state_dict(content["model"])
    content |= {
        "recipe": recipe,
        "model": model,
        "scaling": Scaling(**content["scaling"]),
        "target": target,
        "features": content["features"] and [io.Feature(**f) for f in content["features"]],
    }
    return Predictor(
        **{f.name: content[f.name] for f in dataclasses.fields(Predictor) if f.name in content}
    )

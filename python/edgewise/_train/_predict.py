"""Apply a model from `edgewise train --save` to a graph, and write a prediction for each node."""

import argparse
import dataclasses
from pathlib import Path

import torch

from edgewise import _file_options, _structural, io
from edgewise._train import _outputs, _predictor
from edgewise._train._task import checked_features


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", type=Path)
    parser.add_argument("data", metavar="DATA", help=_file_options.KINDS)
    parser.add_argument(
        "--predictions", type=Path, required=True, metavar="FILE", help=_outputs.TABLES
    )
    _outputs.configure(parser)
    _file_options.configure(parser)


def _with_models_classes(data: io.GraphData, names: list[str] | None) -> io.GraphData:
    """Labels are only there to be compared, and are left out if they are of another kind."""
    if not names or not data.classes or data.y is None:
        return dataclasses.replace(data, y=None if names or data.classes else data.y, classes=names)
    classes = list(dict.fromkeys([*names, *data.classes]))
    places = torch.tensor([*map(classes.index, data.classes), -1])
    return dataclasses.replace(data, y=places[data.y.long()], classes=classes)


def run(args: argparse.Namespace) -> None:
    _outputs.check(args, args.model, args.data, args.nodes)
    predictor = _predictor.load(args.model)
    if args.features or args.drop:
        raise ValueError("--features and --drop are for training: the model knows its columns")
    args.directed, args.unweighted = predictor.directed and not args.undirected, False
    args.features, args.columns = predictor.features, args.columns or predictor.columns
    data = _file_options.read_for_model(args.data, args, sparse=True)
    notes = list(data.notes)
    if predictor.positions:
        placed, new = _structural.carried_over(data, *predictor.positions)
        if new == len(placed):
            raise ValueError(
                f"{args.model} had no features, and learnt where each node lies in its graph, of "
                f"whose nodes {args.data} has none: train on this graph"
            )
        data = _structural.with_features(data, placed)
        notes.append(f"nodes lie where those of their names did in training; {new:,} are new")
    if (width := 0 if data.x is None else data.x.shape[1]) != predictor.width:
        raise ValueError(
            f"{args.nodes or args.data}: expected {predictor.width:,} features, got {width:,}"
        )
    if data.edge_weight is not None and not predictor.weighted:
        notes.append("the weights are not used, for the model was trained with none")
    elif data.edge_weight is None and predictor.weighted:
        notes.append("there are no weights, so all edges count alike, unlike in training")
    elif (
        predictor.recipe.name == "gat"
        and data.edge_weight is not None
        and (data.edge_weight < 0).any()
    ):
        raise ValueError(f"{args.data}: this model needs weights that are not negative")
    _file_options.report(dataclasses.replace(data, notes=notes))
    data = _with_models_classes(data, list(predictor.class_names or ()) or None)
    predictor.predict(data, checked_features(data), args.predictions)
    print(f"predictions: {args.predictions}")

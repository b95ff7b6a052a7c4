"""Trains DGL-LifeSci's GAT or PAGTN on a CSV file of molecules, with edgewise in place of DGL.

pip install dgllife rdkit
python examples/molecules.py bbbp.csv --target BBBP
python examples/molecules.py esol.csv --model pagtn \\
    --target "measured log solubility in mols per litre"
"""

import argparse
import csv
import math
import sys
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

import edgewise.compat

edgewise.compat.install()

import dgl  # noqa: E402
from dgllife import model as zoo  # noqa: E402
from dgllife import utils as chemistry  # noqa: E402
from rdkit import Chem, RDLogger  # noqa: E402

Sample = tuple[dgl.DGLGraph, Tensor]


def featurize(molecule: Any, kind: str) -> Any:
    """With self-loops, or attention would ignore an atom that has no bond."""
    if kind == "gat":
        return chemistry.mol_to_bigraph(molecule, True, chemistry.CanonicalAtomFeaturizer())
    atoms, pairs = chemistry.PAGTNAtomFeaturizer(), chemistry.PAGTNEdgeFeaturizer(max_length=5)
    return chemistry.mol_to_complete_graph(molecule, True, atoms, pairs)


def number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def read(path: Path, smiles: str, target: str, kind: str) -> list[Sample]:
    RDLogger.DisableLog("rdApp.*")
    samples, skipped = [], 0
    with path.open(newline="", encoding="utf-8-sig", errors="replace") as file:
        rows = csv.DictReader(file, restval="")
        for column in {smiles, target} - set(rows.fieldnames or ()):
            sys.exit(f"{path} has no column {column!r}: its columns are {rows.fieldnames}")
        for row in rows:
            molecule, label = Chem.MolFromSmiles(row[smiles].strip()), number(row[target])
            if molecule is None or molecule.GetNumAtoms() == 0:
                problem = f"invalid SMILES {row[smiles]!r}"
            elif not math.isfinite(label):
                problem = f"{row[target]!r} is not a number"
            else:
                samples.append((featurize(molecule, kind), torch.tensor([label])))
                continue
            skipped += 1
            print(f"skipped line {rows.line_num}: {problem}", file=sys.stderr)
    print(f"{len(samples)} molecules read, {skipped} rows skipped")
    return samples


def make_model(example: Any, kind: str) -> Any:
    width = example.ndata["h"].shape[1]
    if kind == "gat":
        return zoo.GATPredictor(width)
    return zoo.PAGTNPredictor(width, 256, 32, example.edata["e"].shape[1], mode="mean")


def predict(model: Any, graphs: Any) -> Any:
    return model(graphs, graphs.ndata["h"], *(graphs.edata[name] for name in graphs.edata))


def evaluate(model: Any, samples: Any) -> tuple[Tensor, Tensor]:
    model.eval()
    with torch.no_grad():
        batches = dgl.dataloading.GraphDataLoader(samples, batch_size=128)
        outputs, labels = zip(*((predict(model, graphs), y) for graphs, y in batches), strict=True)
    return torch.cat(outputs), torch.cat(labels)


def score(outputs: Tensor, labels: Tensor, binary: bool) -> str:
    if not binary:
        return f"RMSE {functional.mse_loss(outputs, labels).sqrt():.3f}"
    margins = outputs[labels == 1][:, None] - outputs[labels == 0]
    return f"ROC AUC {(margins.sign().mean() + 1) / 2:.3f}"


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("csv", type=Path)
    parser.add_argument(
        "--target", required=True, help="the column to predict: 0 or 1, or any number"
    )
    parser.add_argument("--smiles", default="smiles", help="the column of molecules")
    parser.add_argument("--model", choices=["gat", "pagtn"], default="gat")
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--save", type=Path, help="where to keep the weights")
    args = parser.parse_args()
    if not args.csv.is_file():
        parser.error(f"there is no file {args.csv}")
    return args


def main() -> None:
    args = parse()
    torch.manual_seed(0)
    samples = read(args.csv, args.smiles, args.target, args.model)
    if len(samples) < 10:
        sys.exit("that is too few to train on")
    binary = all(label.item() in (0, 1) for _, label in samples)
    loss_of = functional.binary_cross_entropy_with_logits if binary else functional.mse_loss
    train, test = dgl.data.split_dataset(samples, [0.8, 0.2], shuffle=True, random_state=0)
    # Batch normalisation cannot train on a last batch of one.
    batches = dgl.dataloading.GraphDataLoader(
        train, batch_size=32, shuffle=True, drop_last=len(train) % 32 == 1
    )
    model = make_model(samples[0][0], args.model)
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
    for epoch in range(1, args.epochs + 1):
        model.train()
        for graphs, labels in batches:
            optimizer.zero_grad()
            loss_of(predict(model, graphs), labels).backward()  # type: ignore[no-untyped-call]
            optimizer.step()
        print(f"epoch {epoch}: test {score(*evaluate(model, test), binary)}")
    if args.save:
        torch.save(model.state_dict(), args.save)
        reloaded = make_model(samples[0][0], args.model)
        reloaded.load_state_dict(torch.load(args.save))
        if not torch.equal(evaluate(reloaded, test)[0], evaluate(model, test)[0]):
            sys.exit(f"{args.save} does not reproduce the predictions")
        print(f"saved {args.save}, which reloads with identical predictions")


if __name__ == "__main__":
    main()

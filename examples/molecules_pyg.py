"""Trains PyG's SchNet on the energies of molecules, with no compiled extension installed.

python examples/molecules_pyg.py molecules.xyz

The file has structures with energies in eV, in any format that ASE reads.
"""

import argparse
import importlib

import ase.io
import torch

import edgewise as ew


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("structures")
    parser.add_argument("--epochs", type=int, default=30)
    args = parser.parse_args()
    ew.compat.install()  # before PyG is imported, for it looks for its extensions only then
    pyg = importlib.import_module("torch_geometric")

    torch.manual_seed(0)
    molecules = [
        pyg.data.Data(
            z=torch.tensor(atoms.numbers),
            pos=torch.tensor(atoms.positions).float(),
            y=torch.tensor([atoms.get_potential_energy()], dtype=torch.float64),
        )
        for atoms in ase.io.read(args.structures, ":")
    ]
    test, train = molecules[::5], [m for at, m in enumerate(molecules) if at % 5]
    energies = torch.cat([molecule.y for molecule in train])
    mean, spread = energies.mean(), energies.std()

    model = ew.accelerate(pyg.nn.SchNet(64, 64, num_interactions=3, num_gaussians=25, cutoff=5))
    optimiser = torch.optim.Adam(model.parameters(), 0.002)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, args.epochs)

    def errors(batch: pyg.data.Batch) -> torch.Tensor:  # type: ignore[name-defined]
        found: torch.Tensor = model(batch.z, batch.pos, batch.batch)[:, 0] * spread + (
            mean - batch.y
        )
        return found.abs()

    for _ in range(args.epochs):
        for batch in pyg.loader.DataLoader(train, batch_size=8, shuffle=True):
            optimiser.zero_grad()
            torch.autograd.backward(errors(batch).mean())
            optimiser.step()
        schedule.step()

    held_out = pyg.data.Batch.from_data_list(test)
    print(f"always guessing the mean: {1000 * (held_out.y - mean).abs().mean():.0f} meV")
    print(f"mean absolute test error: {1000 * errors(held_out).mean():.0f} meV")


if __name__ == "__main__":
    main()

"""Writes scikit-learn's handwritten digits as a nearest-neighbour graph for `edgewise train`.

The images are the test set of Optical Recognition of Handwritten Digits, by E. Alpaydin and
C. Kaynak.
"""

import sys

import numpy as np
from sklearn.datasets import load_digits
from sklearn.neighbors import kneighbors_graph


def main(path: str) -> None:
    x, y = load_digits(return_X_y=True)
    near = kneighbors_graph(x, n_neighbors=8)
    place = np.random.default_rng(0).permutation(len(y))
    np.savez(
        path,
        edge_index=np.stack((near + near.T).nonzero()),
        x=x,
        y=y,
        train_mask=place < 200,
        val_mask=(place >= 200) & (place < 600),
        test_mask=place >= 600,
    )


if __name__ == "__main__":
    if len(sys.argv) != 2 or sys.argv[1].startswith("-"):
        sys.exit(f"usage: python {sys.argv[0]} OUT.npz")
    main(sys.argv[1])

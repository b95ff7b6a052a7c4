"""The generator behind the random graphs."""

import numpy as np

_generator = np.random.default_rng()


def seed(val: int) -> None:
    _generator.bit_generator.state = np.random.default_rng(val).bit_generator.state

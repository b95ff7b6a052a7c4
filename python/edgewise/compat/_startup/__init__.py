"""On the path of a program that `edgewise run --accelerate` starts."""

from edgewise.compat import _names

_names.supply("torch_cluster")

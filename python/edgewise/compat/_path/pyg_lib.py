from edgewise.compat import _names

_names.supply("pyg_lib")

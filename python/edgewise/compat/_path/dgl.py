from edgewise.compat import _names, dgl

_names.publish(dgl)

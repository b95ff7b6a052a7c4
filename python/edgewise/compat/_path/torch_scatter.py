from edgewise.compat import _names, torch_scatter

_names.publish(torch_scatter)

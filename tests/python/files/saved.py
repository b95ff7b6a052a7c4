"""What the tests of files share."""

from edgewise import io


def write(folder, content, name="edges.csv"):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


def named_edges(source, **options):
    """Each edge as the file has it: its ends' names, and its weight if it has one."""
    data = source if isinstance(source, io.GraphData) else io.read_graph(source, **options)
    names = data.names or range(max(data.graph.num_src, data.graph.num_dst))
    columns = [[str(names[at]) for at in ids] for ids in data.graph.edges()]
    if data.edge_weight is not None:
        columns.append(data.edge_weight.tolist())
    return list(zip(*columns, strict=True))

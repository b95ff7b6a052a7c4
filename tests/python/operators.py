"""One call of each operator, for the tests of what must hold for them all."""

import dense
import edgewise as ew


def every_operator(g, x, w, index, lengths):
    return [
        ew.ops.u_mul_e_mean(g, x, w[..., None]),
        ew.ops.copy_u_max(g, x),
        ew.ops.u_dot_v(g, x, x),
        ew.ops.u_dot_v(g, x[:, 0, 0], x[:, 1, 1]),
        ew.ops.u_div_e_sum(g, x, w[:, 0].exp()),
        ew.ops.edge_softmax(g, w),
        ew.ops.scatter(w, index, x.shape[0], "min"),
        ew.ops.gather(x, index),
        ew.ops.segment_reduce(lengths, w, "mean"),
        ew.ops.segment_softmax(lengths, w),
        ew.ops.segment_mm(w, x, lengths),
        ew.ops.gather_mm(w, x, idx_b=index),
        *ew.ops.gat_attention(g, x[..., 0], x[..., 1], x, edge_feat=w, return_weights=True),
        ew.ops.gatv2_attention(g, x, x, x[0], bias=w),
        ew.ops.dot_attention(g, x, x, x),
    ]


def arguments():
    g = dense.random_graph(5, 5, 13).prepare()
    return g, dense.features(5, 2, 3), dense.features(13, 2), g.edges()[1], g.in_degrees()

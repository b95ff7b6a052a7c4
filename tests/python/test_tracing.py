"""torch.ops.edgewise, torch.compile, torch.export, and the other things that watch a call."""

import functools
import io
from pathlib import Path

import pytest
import torch
import torch._dynamo.testing
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils import _pytree
from torch.utils._python_dispatch import TorchDispatchMode

import dense
import edgewise as ew
from operators import arguments, every_operator

pytestmark = pytest.mark.skipif(
    not hasattr(torch.library, "register_autograd"), reason="needs PyTorch 2.4"
)


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if op.namespace == "edgewise":
            self.calls.append((op, args))
        return op(*args, **kwargs or {})


def with_gradients(function, args):
    outs = function(*args)
    return outs, torch.autograd.grad(outs, args[1:3], [out.detach() for out in outs])


def test_opcheck():
    args = arguments()
    with Recorder() as recorder:
        with_gradients(every_operator, args)
        ew.ops.dot_attention(args[0], args[1], args[1], args[1], dropout=0.5)
        torch.ops.edgewise.graph_arrays(*args[0].edges(), 5, 5)
    registered = {
        name for name in torch._C._dispatch_get_all_op_names() if name.startswith("edgewise::")
    }
    assert {op.name() for op, _ in recorder.calls} == registered

    def fresh(tensor):
        return tensor.detach().clone().requires_grad_(tensor.is_floating_point())

    for op, call in recorder.calls:
        torch.library.opcheck(op, _pytree.tree_map_only(torch.Tensor, fresh, call))


def test_every_operator_compiles():
    args = arguments()
    compiled = torch.compile(every_operator, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(with_gradients(compiled, args), with_gradients(every_operator, args))


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first = ew.nn.GATConv(4, 3, 2, attn_drop=0.5, activation=torch.nn.functional.elu)
        self.second, self.third = ew.nn.GraphConv(6, 4), ew.nn.SAGEConv(4, 2, "pool")
        self.readout = ew.nn.AvgPooling()

    def forward(self, g, x):
        hidden, weights = self.first(g, x, get_attention=True)
        return self.readout(g, self.third(g, self.second(g, hidden.flatten(1)))) * weights.mean()


def mini_batch(size):
    parts = [
        ew.Graph(*torch.randint(size, (2, 3 * size)), size).add_self_loops()
        for _ in range(size // 2)
    ]
    g = ew.batch(parts).prepare()
    return g, torch.randn(g.num_nodes, 4)


@pytest.mark.parametrize(
    "backend_name", ["aot_eager", pytest.param("inductor", marks=pytest.mark.slow)]
)
def test_a_model_compiles_once_for_all_mini_batches(backend_name):
    torch._dynamo.reset()
    model, counter = Model().eval(), torch._dynamo.testing.CompileCounterWithBackend(backend_name)
    compiled = torch.compile(model, fullgraph=True, backend=counter)
    for size in range(8, 20, 2):
        inputs = mini_batch(size)
        got, want = compiled(*inputs), model(*inputs)
        torch.testing.assert_close(got, want)
        grads = [
            torch.autograd.grad(out.square().sum(), list(model.parameters())) for out in (got, want)
        ]
        torch.testing.assert_close(*grads, rtol=1e-4, atol=1e-4)
    # PyTorch takes the first call's sizes for constants, and frees them when they change.
    assert counter.frame_count == 2


def test_compiled_dropout_draws_a_new_mask_each_call():
    torch._dynamo.reset()
    compiled, inputs = torch.compile(Model(), fullgraph=True, backend="aot_eager"), mini_batch(8)
    assert not torch.equal(compiled(*inputs), compiled(*inputs))


@pytest.mark.parametrize("strict", [False, True])
def test_an_exported_model_takes_other_graphs(strict):
    model, (g, x) = Model().eval(), mini_batch(8)
    free = {0: torch.export.Dim.DYNAMIC}
    shapes = [[free] * len(_pytree.tree_leaves(g)), free]
    file = io.BytesIO()
    torch.export.save(
        torch.export.export(model, (g, x), dynamic_shapes=shapes, strict=strict), file
    )
    file.seek(0)
    other = mini_batch(12)
    torch.testing.assert_close(torch.export.load(file).module()(*other), model(*other))


def test_damaged_arrays_are_refused():
    g, x = dense.random_graph(5, 5, 13), torch.ones(5)
    for position in range(8):
        leaves, spec = _pytree.tree_flatten(_pytree.tree_map(torch.clone, g))
        leaves[position][1] = 99
        with pytest.raises(ValueError, match=r"\[[12]\] must be"):
            ew.ops.copy_u_sum(_pytree.tree_unflatten(leaves, spec), x)


def test_meta_tensors():
    g, *rest = arguments()
    outs, grads = with_gradients(every_operator, (g, *(tensor.to("meta") for tensor in rest)))
    assert [t.shape for t in (*outs, *grads)] == [
        t.shape for t in (*every_operator(g, *rest), *rest[:2])
    ]


def test_fake_tensors():
    g, layer = ew.Graph([0, 1], [1, 0]), ew.nn.GATConv(4, 3, 2)
    with torch._subclasses.FakeTensorMode(allow_non_fake_inputs=True):
        assert layer(g, torch.empty(2, 4)).shape == (2, 2, 3)
    assert layer(g, torch.ones(2, 4)).isfinite().all()


def test_a_wrong_dtype_is_refused_while_compiling():
    def backend(module, inputs):
        raise AssertionError("it was traced")

    compiled = torch.compile(ew.ops.u_mul_e_sum, fullgraph=True, dynamic=True, backend=backend)
    with pytest.raises(Exception, match="rhs must be float32, as lhs is, got float64"):
        compiled(dense.random_graph(5, 5, 13).prepare(), torch.ones(5, 2), torch.ones(13).double())


TRACERS = {
    "real": make_fx,
    "before autograd": functools.partial(make_fx, pre_dispatch=True),
    "fake": functools.partial(make_fx, tracing_mode="fake"),
    "symbolic": functools.partial(make_fx, tracing_mode="symbolic"),
    "dynamo": lambda f: lambda *_: torch.compile(f, fullgraph=True, backend="aot_eager"),
}


@pytest.mark.parametrize("tracer", TRACERS)
def test_a_graph_of_traced_ids_is_no_constant(tracer):
    def program(ends, x):
        g = ew.Graph(ends[0], ends[1], x.shape[0])
        return ew.ops.copy_u_mean(g, x) * g.in_degrees()[:, None] + ew.ops.scatter(
            ew.ops.copy_v(g, x), g.edges()[0], g.num_nodes
        )

    traced = TRACERS[tracer](program)(torch.randint(5, (2, 9)), torch.randn(5, 3))
    nodes, edges = (7, 11) if tracer in ("symbolic", "dynamo") else (5, 9)
    other = torch.randint(nodes, (2, edges)), torch.randn(nodes, 3)
    torch.testing.assert_close(traced(*other), program(*other))


@pytest.mark.parametrize(
    "program",
    [
        lambda ends: ew.Graph(ends[0], ends[1], 5).add_self_loops().edges(),
        lambda ends: ew.Graph([0, 1], [4, 4], 5).in_edges(ends[0]),
        lambda ends: ew.Graph.from_csr([0, 9], ends[0], 5).edges(),
    ],
)
def test_what_would_be_a_constant_is_refused(program):
    with pytest.raises(RuntimeError, match="outside the traced function"):
        make_fx(program)(torch.randint(5, (2, 9)))


def test_an_unprepared_graph_is_named():
    compiled = torch.compile(
        lambda g, x: ew.ops.copy_u_sum(g, x), fullgraph=True, backend="aot_eager"
    )
    with pytest.raises(Exception, match=r"call prepare\(\)"):
        compiled(ew.Graph([0], [0]), torch.ones(1))


def test_the_schemas_that_exported_programs_store():
    for schema in (Path(__file__).parent / "data" / "schemas.txt").read_text().splitlines():
        old = torch._C.parse_schema(schema)
        now = getattr(torch.ops.edgewise, old.name.removeprefix("edgewise::")).default._schema
        assert now.is_backward_compatible_with(old)

import copy
import pickle
import types
import warnings

import pytest
import torch
from pages import installing_block
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close

import edgewise as ew
from edgewise import _arrays, _devices, _tracing
from edgewise.fusion import _costs

with warnings.catch_warnings(), pytest.MonkeyPatch.context() as patch:
    if not hasattr(torch.jit, "script"):  # PyG calls it on import
        patch.setattr(torch.jit, "script", lambda function: function, raising=False)
    warnings.simplefilter("ignore")
    torch_geometric = pytest.importorskip("torch_geometric")
pyg, explanations = torch_geometric.nn, torch_geometric.explain.algorithm.utils

pytestmark = pytest.mark.usefixtures("fuse_everything")
SOURCES, DESTINATIONS, EDGES = 9, 6, 30


def floats(*shape):
    return torch.rand(shape, dtype=torch.float64).add(0.1).requires_grad_()


def edges():
    """With repeats and loops. Node 5 has no in-edge."""
    ends = torch.stack([torch.randint(SOURCES, (EDGES,)), torch.randint(5, (EDGES,))])
    ends[:, :3] = torch.tensor([[2, 1, 1], [2, 0, 0]])
    return ends


def tensors(value):
    if isinstance(value, tuple | list):
        return [tensor for item in value for tensor in tensors(item)]
    return [value] if isinstance(value, torch.Tensor) else []


def assert_matches(layer, *args, fused="by edgewise's version of this layer", **kwargs):
    expected = layer.double()(*args, **kwargs)
    with torch.no_grad():
        for parameter in layer.parameters():
            parameter.normal_()
    twin = ew.pyg.accelerate(copy.deepcopy(layer))
    assert (repr(twin), list(twin.state_dict())) == (repr(layer), list(layer.state_dict()))
    seeds = [torch.randn_like(t) for t in tensors(expected) if t.requires_grad]
    results = []
    for model in (twin, layer):
        with ew.fusion_report() as report:
            out = model(*args, **kwargs)
        # A call that fell back to PyG would match it trivially.
        assert model is layer or any(fused in event.what for event in report.events), str(report)
        given = tensors([*args, *kwargs.values(), *model.parameters()])
        wanted, outs = ([t for t in ts if t.requires_grad] for ts in (given, tensors(out)))
        results.append((out, torch.autograd.grad(outs, wanted, seeds, materialize_grads=True)))
    assert_close(*results)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"improved": True},
        {"add_self_loops": False},
        {"normalize": False, "bias": False},
        {"aggr": "mean"},
    ],
    ids=str,
)
def test_gcn(options, weighted):
    ends = edges()
    if weighted:  # PyG's own gradient is not finite at a source of degree 0
        ends = torch.cat([ends[:, ends[0] != ends[1]], torch.arange(SOURCES).expand(2, -1)], 1)
    weight = floats(ends.shape[1]) if weighted else None
    assert_matches(pyg.GCNConv(3, 4, **options), floats(SOURCES, 3), ends, weight)


def test_a_cached_gcn_keeps_its_first_edges():
    layer, x = pyg.GCNConv(3, 4, cached=True), torch.randn(SOURCES, 3)
    twin = ew.pyg.accelerate(copy.deepcopy(layer))
    for ends in (edges(), edges()):
        assert_close(twin(x, ends), layer(x, ends))


LAYERS = {
    "sage": lambda size: pyg.SAGEConv(size, 4),
    "sage normalized": lambda size: pyg.SAGEConv(size, 4, normalize=True, root_weight=False),
    "sage projected": lambda size: pyg.SAGEConv(size, 4, "sum", project=True),
    "gin": lambda size: pyg.GINConv(torch.nn.Linear(3, 4), 0.3, train_eps=True),
    "gat": lambda size: pyg.GATConv(size, 4, 2),
    "gat mean": lambda size: pyg.GATConv(
        size, 4, 3, False, 0.1, add_self_loops=False, residual=True
    ),
    "gatv2": lambda size: pyg.GATv2Conv(size, 4, 2, residual=True),
    "gatv2 shared": lambda size: pyg.GATv2Conv(size, 4, 1, False, share_weights=True, bias=False),
    "transformer": lambda size: pyg.TransformerConv(size, 4, 2),
    "transformer gated": lambda size: pyg.TransformerConv(size, 4, 2, False, beta=True),
}


@pytest.mark.parametrize("name", LAYERS)
def test_layers(name):
    x, make = floats(SOURCES, 3), LAYERS[name]
    assert_matches(make(3), x, edges())
    assert_matches(make(3), x, edges()[:, :0])
    assert_matches(make((3, 3)), (x, floats(DESTINATIONS, 3)), edges())
    if name in ("sage", "gin", "gat"):
        assert_matches(make(3), (x, None), edges(), size=(SOURCES, DESTINATIONS))
        assert_matches(make(3), x, torch_geometric.EdgeIndex(edges(), sparse_size=(SOURCES,) * 2))


def test_gine():
    for aggr in ("sum", "mean"):
        layer = pyg.GINEConv(torch.nn.Linear(3, 4), 0.3, train_eps=True, aggr=aggr)
        assert_matches(layer, floats(SOURCES, 3), edges(), floats(EDGES, 3))
    layer = pyg.GINEConv(torch.nn.Linear(3, 4), edge_dim=2)
    assert_matches(layer, floats(SOURCES, 3), edges(), floats(EDGES, 2), fused="sum of")


@pytest.mark.parametrize(
    "options", [{}, {"num_bases": 2, "aggr": "sum", "root_weight": False}], ids=str
)
def test_rgcn(options):
    ends, layer = edges(), pyg.RGCNConv(3, 4, 5, **options)
    for x in (floats(SOURCES, 3), (floats(SOURCES, 3), floats(DESTINATIONS, 3))):
        assert_matches(layer, x, ends, torch.randint(4, (EDGES,)))


@pytest.mark.parametrize("chosen", [None, True, False])
@pytest.mark.parametrize("relations", [5, 400])
def test_rgcn_takes_the_mean_that_pyg_takes_with_pyg_lib(monkeypatch, chosen, relations):
    def product(rows, offsets, matrices):
        return torch.cat(list(map(torch.mm, rows.split(offsets.diff().tolist()), matrices)))

    library = types.SimpleNamespace(ops=types.SimpleNamespace(segment_matmul=product))
    monkeypatch.setattr(pyg.conv.rgcn_conv, "pyg_lib", library)
    monkeypatch.setattr(torch_geometric.typing, "WITH_SEGMM", True)
    monkeypatch.setattr(torch_geometric.backend, "use_segment_matmul", chosen)
    layer = pyg.RGCNConv(3, 4, relations)
    assert_matches(layer, floats(SOURCES, 3), edges(), torch.randint(4, (EDGES,)))


@pytest.mark.parametrize("step", [1, -1])
def test_hgt(step):
    ends = {
        ("a", "to", "b"): edges(),
        ("a", "near", "a"): edges(),
        ("b", "back", "a"): edges().flip(0),
    }
    plain = pyg.HGTConv(4, 4, (["a", "b"], list(ends)[::step]), heads=2).double()
    x, results = {"a": floats(SOURCES, 4), "b": floats(DESTINATIONS, 4)}, []
    for model in twins(plain):
        with ew.fusion_report() as report:
            out = torch.cat(list(model(x, ends).values()))
        assert ("by edgewise's version of this layer" in str(report)) == (
            model is not plain and step == 1
        )
        results.append(
            (out, torch.autograd.grad(out.square().sum(), [*x.values(), *model.parameters()]))
        )
    assert_close(*results)


def mlp(first):
    return torch.nn.Sequential(torch.nn.Linear(first, 4), torch.nn.SiLU(), torch.nn.Linear(4, 4))


CAPTURED = {
    "appnp": lambda: pyg.APPNP(2, 0.1),
    "gated": lambda: pyg.ResGatedGraphConv(3, 4),
    "edge": lambda: pyg.EdgeConv(mlp(6)),
    "crystal": lambda: pyg.CGConv(3),
    "gen": lambda: pyg.GENConv(3, 3, learn_t=True, norm=None),
    "pna": lambda: pyg.PNAConv(
        3, 4, ["mean", "max", "std"], ["amplification"], torch.ones(5), towers=2
    ),
    "sage max": lambda: pyg.SAGEConv(3, 4, "max"),
    "backwards": lambda: pyg.GATConv(3, 4, 2, flow="target_to_source"),
    "subclass": lambda: type("Mine", (pyg.GATv2Conv,), {})(3, 4, 2),
}


@pytest.mark.parametrize("name", CAPTURED)
def test_layers_whose_messages_are_captured(name):
    x = floats(SOURCES, 3)
    assert_matches(CAPTURED[name](), x, edges(), fused=" of [")
    assert_matches(
        CAPTURED[name](),
        x,
        torch_geometric.EdgeIndex(edges(), sparse_size=(SOURCES,) * 2),
        fused=" of [",
    )


def test_ties_share_the_gradient_as_in_pyg():
    x = torch.randint(2, (SOURCES, 3)).double().requires_grad_()
    assert_matches(pyg.SAGEConv(3, 4, "max"), x, edges(), fused="max of")


def test_features_with_a_leading_batch_dimension():
    for layer in (pyg.GCNConv(3, 4), pyg.SAGEConv(3, 4)):
        assert_matches(layer, floats(2, SOURCES, 3), edges())


@pytest.mark.parametrize("kind", [pyg.GATConv, pyg.GATv2Conv, pyg.TransformerConv])
def test_edge_attributes_and_attention_weights(kind):
    x = floats(SOURCES, 3), floats(DESTINATIONS, 3)
    for asked in (True, False):
        layer = kind(3, 4, 2, edge_dim=2)
        assert_matches(layer, x, edges(), floats(EDGES, 2), return_attention_weights=asked)


@pytest.mark.parametrize("kind", [pyg.GATConv, pyg.GATv2Conv, pyg.TransformerConv])
def test_dropout_is_for_training_only(kind):
    layer, x, ends = kind(3, 4, 2, dropout=0.5), torch.randn(SOURCES, 3), edges()
    twin = ew.pyg.accelerate(copy.deepcopy(layer))
    dropped, (_, weights) = twin(x, ends, return_attention_weights=True)
    assert bool((weights == 0).any()) == (kind is not pyg.TransformerConv)
    assert_close(twin.eval()(x, ends), layer.eval()(x, ends))
    assert not torch.allclose(dropped, twin(x, ends))


def test_a_lazy_model_keeps_its_parameters_and_pickles():
    model, x, ends = pyg.GAT(-1, 4, 2, heads=2), torch.randn(SOURCES, 3), edges()
    before = list(map(id, model.parameters()))
    assert ew.pyg.accelerate(ew.pyg.accelerate(model)) is model
    out, original = model(x, ends), pyg.GAT(3, 4, 2, heads=2)
    assert list(map(id, model.parameters())) == before
    original.load_state_dict(model.state_dict())
    assert_close(out, original(x, ends))
    assert torch.equal(pickle.loads(pickle.dumps(model))(x, ends), out)


@pytest.fixture
def built(monkeypatch):
    """Grows by one for each graph that is made."""
    made, make = [], _arrays.trust
    monkeypatch.setattr(_arrays, "trust", lambda *a, **k: made.append(0) or make(*a, **k))
    return made


def test_layers_share_a_graph_until_the_edges_change(built):
    model, x, ends = pyg.GraphSAGE(3, 4, 3), torch.randn(50, 3), torch.randint(49, (2, 200))
    twin = ew.pyg.accelerate(copy.deepcopy(model))
    twin(x, ends), twin(x, ends.clone())
    assert len(built) == 1
    ends.numpy()[1, -1] = 49
    assert_close(twin(x, ends), model(x, ends))
    assert len(built) == 2


@pytest.fixture
def comparisons(monkeypatch):
    """It grows by one for each end of the edges that is found to be as it was."""
    made, equal = [], torch.equal
    monkeypatch.setattr(torch, "equal", lambda a, b: equal(a, b) and not made.append(0))
    return made


def test_the_edges_are_compared_once_for_each_call(comparisons):
    model, x, ends = pyg.GraphSAGE(3, 4, 3), torch.randn(23, 3), torch.randint(23, (2, 57))
    twin = ew.pyg.accelerate(copy.deepcopy(model))
    twin(x, ends), twin(x, ends)
    assert len(comparisons) == 2
    ends.data.copy_(torch.randint(23, (2, 57)))
    assert_close(twin(x, ends), model(x, ends))


def test_an_interrupted_call_leaves_no_edges_trusted():
    model, x, ends = pyg.GraphSAGE(3, 4, 2), torch.randn(SOURCES, 3), edges()
    twin = ew.pyg.accelerate(copy.deepcopy(model))

    def interrupt(*_):
        raise KeyboardInterrupt

    with twin.convs[1].register_forward_pre_hook(interrupt), pytest.raises(KeyboardInterrupt):
        twin(x, ends)
    ends.data.copy_(edges())
    assert_close(twin.convs[0](x, ends), model.convs[0](x, ends))


def test_a_layer_on_a_small_graph_runs_unwatched(monkeypatch):
    monkeypatch.setattr(_costs, "fewest_elements", 1 << 20)
    model, x, modes = pyg.EdgeCNN(3, 4, 2), torch.randn(SOURCES, 3), []
    twin = ew.accelerate(copy.deepcopy(model))
    for part in (twin.convs[0].aggr_module, twin.dropout):
        part.register_forward_hook(lambda *_: modes.append(_tracing.function_mode() is not None))
    for ends, watched in ((edges(), False), (torch.randint(SOURCES, (2, 70_000)), True)):
        modes.clear()
        assert_close(twin(x, ends), model(x, ends))
        assert modes == [watched, True]
        assert _tracing.function_mode() is None


def test_a_captured_call_builds_its_graph_inside_the_capture(built, monkeypatch):
    layer, x, ends = pyg.SAGEConv(3, 4), torch.randn(SOURCES, 3), edges()
    twin = ew.pyg.accelerate(copy.deepcopy(layer))
    twin(x, ends)
    monkeypatch.setattr(_devices, "is_capturing", lambda device: True)
    for calls in (2, 3):
        assert_close(twin(x, ends), layer(x, ends))
        assert len(built) == calls
    with pytest.raises(RuntimeError):
        twin(x, ends + 1)


def twins(layer):
    return ew.pyg.accelerate(copy.deepcopy(layer)), layer


@pytest.mark.parametrize("name", ["sage", "gat", "transformer"])
def test_a_copy_can_be_explained(name):
    twin, layer = twins(LAYERS[name](3))
    x, ends, mask = torch.randn(SOURCES, 3), edges(), torch.linspace(0, 1, EDGES)
    for copied in (copy.deepcopy(twin), pickle.loads(pickle.dumps(twin)), twin):
        for model in (copied, layer):
            explanations.set_masks(model, mask, ends, apply_sigmoid=False)
        assert_close(copied(x, ends), layer(x, ends))
        for model in (copied, layer):
            explanations.clear_masks(model)
        assert_close(copied(x, ends), layer(x, ends))


def doubled(owner, name):
    original = getattr(owner, name)
    setattr(owner, name, lambda *args, **kwargs: 2 * original(*args, **kwargs))


CHANGES = {
    "aggregation hook": lambda m: m.aggr_module.register_forward_hook(lambda *a: a[2] * 0),
    "aggregation": lambda m: doubled(m.aggr_module, "forward"),
    "propagate": lambda m: doubled(m, "propagate"),
    "edge_updater": lambda m: doubled(m, "edge_updater"),
    "projection": lambda m: doubled(m.lin, "forward"),
    "projection hook": lambda m: m.lin.register_forward_hook(lambda *a: a[2].tanh()),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_layer_behaves_as_pygs(change):
    models, x, ends = twins(pyg.GATConv(3, 4, 2)), torch.randn(SOURCES, 3), edges()
    before = models[0](x, ends)
    for model in models:
        CHANGES[change](model)
    assert_close(*(model(x, ends) for model in models))
    assert not torch.allclose(models[0](x, ends), before)


def test_a_patched_class_and_a_global_hook_are_seen(monkeypatch):
    models, x, ends = twins(pyg.GATConv(3, 4, 2)), torch.randn(SOURCES, 3), edges()
    with torch.nn.modules.module.register_module_forward_hook(lambda *a: a[2] * 2):
        assert_close(*(model(x, ends) for model in models))
    monkeypatch.setattr(pyg.GATConv, "message", lambda self, x_j, alpha: x_j)
    assert_close(*(model(x, ends) for model in models))


@pytest.mark.parametrize("pre_dispatch", [False, True])
@pytest.mark.parametrize("name", ["sage", "gin", "transformer"])
def test_traced_edges_are_no_constants(name, pre_dispatch):
    (twin, layer), x, other = twins(LAYERS[name](3)), torch.randn(SOURCES, 3), edges()
    traced = make_fx(lambda x, ends: twin(x, ends), pre_dispatch=pre_dispatch)(x, edges())
    assert_close(traced(x, other), layer(x, other))


@pytest.mark.parametrize("name", [*LAYERS, "gcn", "gcn without loops"])
def test_an_edge_index_with_a_guessed_size(name):
    loops = name == "gcn"
    layer = LAYERS[name](3) if name in LAYERS else pyg.GCNConv(3, 4, add_self_loops=loops)
    ends, x, results = torch_geometric.EdgeIndex([[0, 1, 2], [1, 2, 0]]), torch.randn(6, 3), []
    ends.get_sparse_size()
    for model in twins(layer):
        try:
            results.append(model(x, ends))
        except (ValueError, RuntimeError):
            results.append(None)
    assert_close(*results)
    assert results[0] is not None or not loops


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(
    "make",
    [
        *LAYERS.values(),
        lambda size: pyg.GCNConv(size, 4, bias=False),
        lambda size: pyg.GCNConv(size, 4, bias=False, cached=True),
        lambda size: pyg.GCNConv(size, 4, bias=False, normalize=False),
        lambda size: pyg.GATConv(size, 4, bias=False),
    ],
)
def test_autocast_gives_pygs_dtype(make, dtype):
    x, ends = torch.randn(SOURCES, 3, dtype=dtype), edges()
    with torch.autocast("cpu", torch.bfloat16):
        assert_close(*(model(x, ends) for model in twins(make(3))), atol=0.05, rtol=0.05)


def test_torch_func_sees_the_same_layer():
    x, ends = torch.randn(SOURCES, 3), edges()
    for transform in (torch.func.jacrev, torch.func.jacfwd):
        assert_close(*(transform(model)(x, ends) for model in twins(pyg.GATConv(3, 2))))


def test_a_graph_from_inference_mode_serves_training():
    layer, x, ends = pyg.GATConv(3, 4), torch.randn(SOURCES, 3), edges()
    twin = ew.pyg.accelerate(copy.deepcopy(layer))
    with torch.inference_mode():
        twin(x, ends)
    assert_close(*(torch.autograd.grad(m(x, ends).sum(), m.att_src) for m in (twin, layer)))


@pytest.mark.filterwarnings("ignore:.*CSR")
def test_a_call_that_is_not_covered_goes_to_pyg():
    layer, x, ends = ew.pyg.accelerate(pyg.SAGEConv(3, 4, "sum")), torch.randn(SOURCES, 3), edges()
    expected = layer(x, ends)
    matrix = torch.sparse_coo_tensor(
        ends.flip(0), torch.ones(EDGES), (SOURCES, SOURCES), check_invariants=True
    )
    assert_close(layer(x, matrix.coalesce()), expected)
    layer.register_message_forward_hook(lambda module, inputs, output: output * 0)
    assert_close(layer(x, ends), layer(x, ends[:, :1]))


def test_bad_edges_are_named():
    layer, x = ew.pyg.accelerate(pyg.GATConv(3, 4)), torch.randn(SOURCES, 3)
    with pytest.raises(ValueError, match=r"shape \[2, edges\], got \[30, 2\]"):
        layer(x, edges().T)
    with pytest.raises(IndexError, match="larger than 8"):
        layer(x, torch.tensor([[0], [SOURCES]]))
    with pytest.raises(ValueError, match="expected size 4"):
        layer(x, edges(), size=(9, 4))


def test_the_code_in_the_docs(monkeypatch):
    monkeypatch.setattr(ew.compat, "install", lambda: None)  # it would outlast this test
    with ew.fusion_report() as report:
        exec(installing_block("accelerate.md"), {})
    assert {event.kind for event in report.events} == {"fused"}

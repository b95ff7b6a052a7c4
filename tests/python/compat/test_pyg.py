import copy
import pickle
import warnings

import pytest
import torch
from pages import installing_block
from torch.testing import assert_close

import edgewise as ew
from edgewise.pyg import _cache

with warnings.catch_warnings(), pytest.MonkeyPatch.context() as patch:
    if not hasattr(torch.jit, "script"):  # PyG calls it on import
        patch.setattr(torch.jit, "script", lambda function: function, raising=False)
    warnings.simplefilter("ignore")
    torch_geometric = pytest.importorskip("torch_geometric")
pyg = torch_geometric.nn

# A call that fell back to PyG would match it trivially.
pytestmark = pytest.mark.filterwarnings("error:edgewise left")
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


def assert_matches(layer, *args, **kwargs):
    expected = layer.double()(*args, **kwargs)
    with torch.no_grad():
        for parameter in layer.parameters():
            parameter.normal_()
    twin = ew.pyg.accelerate(copy.deepcopy(layer))
    assert type(twin) is not type(layer)
    assert (repr(twin), list(twin.state_dict())) == (repr(layer), list(layer.state_dict()))
    seeds = [torch.randn_like(t) for t in tensors(expected) if t.requires_grad]
    results = []
    for model in (twin, layer):
        out = model(*args, **kwargs)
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
    "sage max": lambda size: pyg.SAGEConv(size, 4, "max", normalize=True, root_weight=False),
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
    made, make = [], _cache.Edges
    monkeypatch.setattr(_cache, "Edges", lambda *args: made.append(0) or make(*args))
    return made


def test_layers_share_a_graph_until_the_edges_change(built):
    model, x, ends = pyg.GCN(3, 4, 3), torch.randn(50, 3), torch.randint(49, (2, 200))
    twin = ew.pyg.accelerate(copy.deepcopy(model))
    twin(x, ends), twin(x, ends.clone())
    assert len(built) == 1
    ends.numpy()[1, -1] = 49
    assert_close(twin(x, ends), model(x, ends))
    assert len(built) == 2


def test_on_a_device_the_version_counter_decides(built, monkeypatch):
    monkeypatch.setattr(_cache, "_readable", lambda edge_index: False)
    layer, x, ends = ew.pyg.accelerate(pyg.SAGEConv(3, 4)), torch.randn(SOURCES, 3), edges()
    first, _ = layer(x, ends), layer(x, ends)
    assert len(built) == 1
    ends[1, 0] = 5
    assert not torch.equal(layer(x, ends), first)
    with torch.inference_mode():
        uncounted = ends.clone()
        layer(x, uncounted), layer(x, uncounted)
    assert len(built) == 4


def test_a_graph_from_inference_mode_serves_training():
    layer, x, ends = pyg.GATConv(3, 4), torch.randn(SOURCES, 3), edges()
    twin = ew.pyg.accelerate(copy.deepcopy(layer))
    with torch.inference_mode():
        twin(x, ends)
    assert_close(*(torch.autograd.grad(m(x, ends).sum(), m.att_src) for m in (twin, layer)))


def test_what_is_not_covered_is_left_and_reported():
    class Mine(pyg.GCNConv):
        pass

    layers = [pyg.SAGEConv(3, 4, "lstm"), pyg.GCNConv(3, 4, flow="target_to_source"), Mine(3, 4)]
    kinds = list(map(type, layers))
    report = r"0 \(SAGEConv: aggr=lstm\); 1 \(GCNConv: flow=.*\); 2 \(Mine: no kernel"
    with pytest.warns(UserWarning, match=report):
        ew.pyg.accelerate(torch.nn.ModuleList(layers))
    assert list(map(type, layers)) == kinds


@pytest.mark.filterwarnings("ignore:.*CSR")
def test_a_call_that_is_not_covered_goes_to_pyg_with_a_warning():
    layer, x, ends = ew.pyg.accelerate(pyg.SAGEConv(3, 4, "sum")), torch.randn(SOURCES, 3), edges()
    expected = layer(x, ends)
    matrix = torch.sparse_coo_tensor(
        ends.flip(0), torch.ones(EDGES), (SOURCES, SOURCES), check_invariants=True
    )
    with pytest.warns(UserWarning, match="not a dense tensor"):
        assert_close(layer(x, matrix.coalesce()), expected)
    layer.register_message_forward_hook(lambda module, inputs, output: output * 0)
    with pytest.warns(UserWarning, match="hooks"):
        assert_close(layer(x, ends), layer(x, ends[:, :1]))


def test_bad_edges_are_named():
    layer, x = ew.pyg.accelerate(pyg.GATConv(3, 4)), torch.randn(SOURCES, 3)
    with pytest.raises(ValueError, match=r"shape \[2, edges\], got \[30, 2\]"):
        layer(x, edges().T)
    with pytest.raises(ValueError, match="9"):
        layer(x, torch.tensor([[0], [SOURCES]]))
    with pytest.raises(ValueError, match=r"size\[1\] must be 9"):
        layer(x, edges(), size=(9, 4))


def test_the_code_in_the_docs(built, monkeypatch):
    monkeypatch.setattr(ew.compat, "install", lambda: None)  # it would outlast this test
    exec(installing_block("pyg.md"), {})
    assert len(built) == 1

"""For a machine with an NVIDIA card: `make card`."""

import copy

import pytest
import torch

import edgewise as ew

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA card")

LAYERS = {
    "gat": lambda: ew.nn.GATConv(32, 16, 8),
    "gatv2": lambda: ew.nn.GATv2Conv(32, 16, 8),
    "dot": lambda: ew.nn.DotGatConv(32, 7, 3),
    "gcn": lambda: ew.nn.GraphConv(32, 33),
    "sage": lambda: ew.nn.SAGEConv(32, 8, "pool"),
}


@pytest.fixture
def ends():
    ends = torch.cat([torch.randint(2000, (2, 60000)), torch.arange(2000).expand(2, -1)], 1)
    ends[0, :20000], ends[1, 20000:40000] = 1, 2
    return ends


def step(layer, g, x):
    x = x.clone().requires_grad_()
    out = layer(g, x)
    return out, *torch.autograd.grad(out.square().mean(), [x, *layer.parameters()])


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize("graph_on_card", [False, True])
def test_every_card_agrees_with_the_cpu(name, graph_on_card, ends):
    layer, x = LAYERS[name]().double(), torch.randn(2000, 32, dtype=torch.float64)
    want = step(layer, ew.Graph(*ends, 2000), x)
    for card in map(torch.device, range(torch.cuda.device_count())):
        g = ew.Graph(*ends.to(card if graph_on_card else "cpu"), 2000)
        got = step(copy.deepcopy(layer).to(card), g, x.to(card))
        torch.testing.assert_close(got, want, check_device=False)
        assert torch.cuda.current_device() == 0


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_streams_give_the_same_bits(dtype, ends):
    g, x = ew.Graph(*ends, 2000), torch.randn(2000, 128).to(dtype)
    on_card, results = x.cuda(), []
    torch.cuda.synchronize()
    for _ in range(4):
        with torch.cuda.stream(torch.cuda.Stream()):
            results.append(ew.ops.copy_u_mean(g, on_card))
    torch.cuda.synchronize()
    assert all(torch.equal(result, results[0]) for result in results)
    torch.testing.assert_close(results[0].cpu(), ew.ops.copy_u_mean(g, x))


def test_a_captured_call_draws_new_masks(ends):
    g, value = ew.Graph(*ends.cuda(), 2000).prepare(), torch.randn(2000, 8, 16, device="cuda")

    def attend():
        return ew.ops.gat_attention(g, value[..., 0], value[..., 1], value, dropout=0.5)

    attend()
    with torch.cuda.graph(captured := torch.cuda.CUDAGraph()):
        out = attend()
    captured.replay()
    first = out.clone()
    captured.replay()
    assert out.isfinite().all()
    assert not torch.equal(out, first)


@pytest.mark.parametrize("options", [{"backend": "aot_eager"}, {}, {"mode": "reduce-overhead"}])
def test_a_compiled_layer(options, ends):
    if "backend" not in options and torch.cuda.get_device_capability() < (7, 0):
        pytest.skip("Inductor needs sm_70")
    g, x = ew.Graph(*ends.cuda(), 2000).prepare(), torch.randn(2000, 32, device="cuda")
    layer = LAYERS["gat"]().cuda()
    compiled = torch.compile(layer, fullgraph=True, **options)
    for _ in range(3):
        torch.testing.assert_close(step(compiled, g, x), step(layer, g, x))


def test_a_moved_graph_takes_its_memory_with_it(ends):
    g, x = ew.Graph(*ends, 2000), torch.randn(2000, 32, device="cuda")
    ew.ops.copy_u_sum(g.to("cuda"), x)
    before = torch.cuda.memory_allocated()
    ew.ops.copy_u_sum(g.to("cuda"), x)
    assert torch.cuda.memory_allocated() == before


def test_a_readout(ends):
    g, x = ew.batch([ew.Graph(*ends, 2000)] * 3), torch.randn(6000, 32, dtype=torch.float64)
    layer = ew.nn.GlobalAttentionPooling(torch.nn.Linear(32, 1)).double()
    want = step(layer, g, x)
    torch.testing.assert_close(step(layer.cuda(), g.to("cuda"), x.cuda()), want, check_device=False)


class Gated(torch.nn.Linear):
    def forward(self, edges, x):
        x = super().forward(x)
        src, dst = (x.index_select(0, ids) for ids in edges)
        return torch.zeros_like(x).index_add_(0, edges[1], (src + dst).sigmoid() * src)


def test_an_accelerated_step_on_new_edges_waits_once(ends):
    plain, x = Gated(32, 64).double().cuda(), torch.randn(2000, 32).double().cuda()
    model, edges = ew.accelerate(copy.deepcopy(plain)), ends.cuda()
    step(model, edges.roll(1, 1), x)
    torch.cuda.set_sync_debug_mode("warn")
    try:
        with pytest.warns(UserWarning, match="synchroniz") as waits:
            found = step(model, edges, x)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert len(waits) == 1
    torch.testing.assert_close(found, step(plain, edges, x))


def test_a_captured_model_follows_its_edges(ends):
    plain, x = Gated(32, 64).double().cuda(), torch.randn(2000, 32).double().cuda()
    model, edges = ew.accelerate(copy.deepcopy(plain)), ends.cuda()
    with torch.no_grad():
        model(edges, x)
        with torch.cuda.graph(captured := torch.cuda.CUDAGraph()):
            out = model(edges, x)
        edges.copy_(torch.randint_like(edges, 2000))
        captured.replay()
        torch.testing.assert_close(out, plain(edges, x))


def test_derived_graphs_and_neighbours(ends):
    def made(device):
        g, pos = ew.Graph(*ends.to(device), 2000), points.to(device)
        graphs = [g.add_self_loops(), g.remove_self_loops()[0], g.subgraph(range(900))[0]]
        graphs += [
            ew.batch([g, g]),
            ew.spatial.knn_graph(pos, 8),
            ew.spatial.radius_graph(pos, 0.1)[0],
        ]
        return [graph.csr() for graph in graphs]

    points = torch.rand(3000, 3, dtype=torch.float64)
    torch.testing.assert_close(made("cuda"), made("cpu"), check_device=False)
    assert ew.Graph(*ends, 2000).to("cuda").device == torch.empty(0, device="cuda").device


def test_a_plan_moves_between_devices(ends, tmp_path):
    g, layer, x = ew.Graph(*ends, 2000), LAYERS["gat"]().eval(), torch.randn(2000, 32)
    want = layer(g, x)
    plan = ew.plan.compile(layer.cuda(), g, x.cuda())
    plan.save(path := tmp_path / "gat.plan")
    for run in (plan, ew.plan.load(path, device="cuda"), ew.plan.load(path)):
        torch.testing.assert_close(run(x.to(run.device)).cpu(), want, atol=1e-3, rtol=1e-3)

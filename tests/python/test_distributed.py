"""Ranks against one process. Each launch makes many checks, for launches are what takes time."""

import dataclasses
import itertools
import shutil
import statistics

import numpy as np
import pytest
import torch

import edgewise as ew
import ranks
from edgewise._train import RECIPES, Batching, Setup, fit, task_of
from edgewise.distributed import FullGraph, Loader, _communicator, _partition, _source, open_part

WIDE = ranks.made_up(features=150)  # wider than any hidden layer, which changes what is exchanged
DATA = ranks.made_up() | {"edge_weight": np.random.default_rng(0).integers(3, size=4000) / 2}


def graph_data(arrays):
    rows = {k: torch.from_numpy(v) for k, v in arrays.items() if k != "edge_index"}
    return ew.io.GraphData(ew.Graph(*arrays["edge_index"], len(arrays["x"])), **rows)


def split(arrays, layout, out):
    """Into 2 or 4 even parts; or into one with no node, one that trains none, and two unequal."""
    if layout != "lopsided":
        ew.distributed.partition(arrays, layout, out, method="metis" if layout == 2 else "stream")
        return layout
    owners = np.where(arrays["train_mask"], np.where(np.arange(400) < 30, 0, 3), 2)
    out.mkdir()
    _partition.write(out, _source.source_of(arrays), owners.astype(np.int32), 4, "test")
    return 4


def fitted(data, model, batching, epochs, dropout=0.0, seed=0):
    """Every epoch's figures, and the gradients of the last step."""
    recipe = RECIPES[model]
    dropout = recipe.dropout if dropout is None else dropout
    recipe, history = dataclasses.replace(recipe, epochs=epochs, dropout=dropout), []
    setup = Setup(batching=batching)
    trained = fit(task_of(data), recipe, seed, history.append, setup)
    grads = {name: parameter.grad for name, parameter in trained.predictor.model.named_parameters()}
    return history, grads, trained.best


def drawn_edges(batch, ids):
    """By layer and destination, in the data's own ids: the sources and the edges, in order."""
    found = {}
    for layer, (block, edges) in enumerate(zip(batch.blocks, batch.edge_ids, strict=True)):
        for src, dst, edge in zip(
            *ids[torch.stack(block.edges())].tolist(), edges.tolist(), strict=True
        ):
            found.setdefault((layer, dst), []).append((src, edge))
    return found


RULES = [
    {"replace": replace, "self_loops": loops, "weighted": weighted}
    for replace, loops, weighted in itertools.product([False, True], repeat=3)
]
RUNS = [
    (name, model, batching, epochs)
    for model in RECIPES
    for name, batching, epochs in [
        ("narrow", None, 1),
        ("wide", None, 4),
        ("narrow", Batching((4, 3), 32), 2),
    ]
]


def _sampled_epochs(part):
    epochs, nodes = [], part.train_mask.nonzero().flatten()
    for rule in RULES:
        features = {"x": part.x, "id": part.node_ids}
        loader = Loader(part, nodes, [2, 3, 4], 20, features=features, edge_ids=True, **rule)
        next(iter(loader))  # an epoch that is broken off, with batches under way
        epochs.append([])
        for batch in loader:
            ids = batch.features["id"].long()
            assert torch.equal(batch.features["x"], torch.from_numpy(DATA["x"])[ids])
            assert torch.equal(part.node_ids[batch.seeds].long(), ids[: len(batch.seeds)])
            epochs[-1].append(
                (ids[: len(batch.seeds)].tolist(), batch.total, drawn_edges(batch, ids))
            )
    return epochs


def _traffic(part):
    """For each size of cache: its rows, and the bytes of features that arrive in an epoch."""

    def epoch(features, rows):
        loader = Loader(part, range(part.num_nodes), [5, 5], 16, features=features, cache_rows=rows)
        before = _communicator.current().received
        assert len(list(loader)) == 25
        return loader, _communicator.current().received - before

    structure = epoch(None, 0)[1]
    runs = [epoch({"x": part.x}, rows) for rows in (0, 20, 1000)]
    return [(len(loader._cache["x"]), received - structure) for loader, received in runs]


def _second_order(x, aggregate):
    x = x.double().requires_grad_()
    out = aggregate(x)
    (grad,) = torch.autograd.grad(out.pow(3).sum(), x, create_graph=True)
    return out.detach(), grad.detach(), torch.autograd.grad(grad.square().sum(), x)[0]


def _refusals(part):
    errors = []
    for nodes, size in [
        ([0] * (2 * (part.index == 1)) + [10**6] * (part.index == 1), 8),
        ([], 8 + part.index),
    ]:
        with pytest.raises(ValueError, match="rank 1") as caught:
            Loader(part, nodes, [2], size)
        errors.append(str(caught.value))
    return errors


def _on_each_rank(root):
    ew.distributed.init(timeout=ranks.PATIENCE)
    parts = {
        name: open_part(root / str(_communicator.current().rank) / name)
        for name in ("narrow", "wide")
    }
    part = parts["narrow"]
    full = FullGraph(part)
    return {
        "ids": part.node_ids.long(),
        "refusals": _refusals(part),
        "epochs": _sampled_epochs(part),
        "traffic": _traffic(part),
        "sums": _second_order(part.x, lambda x: ew.ops.copy_u_sum(full.graph, full.extend(x))),
        "runs": [fitted(parts[name], *run) for name, *run in RUNS],
    }


@pytest.fixture(scope="module", params=[2, 4, "lopsided"])
def results(request, tmp_path_factory):
    root = tmp_path_factory.mktemp("parts")
    for name, arrays in {"narrow": DATA, "wide": WIDE}.items():
        size = split(arrays, request.param, root / name)
        for rank in range(size):  # as on hosts that were each sent only their own part
            own = root / str(rank) / name
            shutil.copytree(root / name / f"part-{rank}", own / f"part-{rank}")
            shutil.copy(root / name / "partition.json", own)
    return ranks.launch(size, _on_each_rank, root)


@pytest.mark.parametrize("index", range(len(RUNS)), ids=[str(run) for run in RUNS])
def test_losses_and_gradients_match_one_process(results, index):
    name, *run = RUNS[index]
    history, grads, _ = fitted(graph_data(WIDE if name == "wide" else DATA), *run)
    for result in results:
        their_history, their_grads, _ = result["runs"][index]
        np.testing.assert_allclose(
            [dataclasses.astuple(epoch) for epoch in their_history],
            [dataclasses.astuple(epoch) for epoch in history],
            rtol=1e-5,
        )
        torch.testing.assert_close(their_grads, grads, rtol=1e-4, atol=1e-6)
        assert max(grad.abs().max() for grad in grads.values()) > 1e-2


def test_the_boundary_exchange_has_two_derivatives(results):
    data = graph_data(DATA)
    whole = _second_order(data.x, lambda x: ew.ops.copy_u_sum(data.graph, x))
    for result in results:
        torch.testing.assert_close(result["sums"], [tensor[result["ids"]] for tensor in whole])


@pytest.mark.parametrize("index", range(len(RULES)))
def test_no_partition_changes_a_draw(results, index):
    rule, data = dict(RULES[index]), graph_data(DATA)
    weights = torch.from_numpy(DATA["edge_weight"]).float() if rule.pop("weighted") else None
    nodes = data.train_mask.nonzero().flatten()
    loader = ew.sampling.Loader(
        data.graph, nodes, [2, 3, 4], 20, edge_ids=True, weights=weights, **rule
    )
    loader.epoch = 1
    for batch, *shares in zip(loader, *(r["epochs"][index] for r in results), strict=True):
        want = drawn_edges(batch, batch.nodes)
        assert sorted(node for seeds, _, _ in shares for node in seeds) == sorted(
            batch.seeds.tolist()
        )
        assert {key for _, _, edges in shares for key in edges} == want.keys()
        for _, total, edges in shares:
            assert total == len(batch.seeds)
            assert edges.items() <= want.items()


def test_the_cache_is_bounded_and_saves_traffic(results):
    none, some, plenty = np.array([result["traffic"] for result in results]).transpose(1, 2, 0)
    assert (none[0].max(), some[0].max()) == (0, 20)
    assert plenty[0].max() < 400
    assert none[1].sum() > 1.1 * some[1].sum() > 2 * plenty[1].sum()


def test_one_ranks_mistake_is_raised_by_all(results):
    for result in results:
        assert result["refusals"][0].startswith("rank 1: nodes[")
        assert result["refusals"][1].startswith("batch_size must be the same on every rank, got 8")


@pytest.mark.parametrize(("kind", "backend"), [("cpu", "gloo"), ("cuda", "nccl"), ("npu", "hccl")])
def test_the_device_chooses_the_transport(monkeypatch, kind, backend):
    asked = []
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setattr(_communicator, "device_of", lambda kind: kind)
    monkeypatch.setattr(torch.distributed, "init_process_group", lambda b, **_: asked.append(b))
    assert (ew.distributed.init(kind), asked) == (kind, [backend])


def test_no_job_follows_one_that_broke_off():
    ran = []
    with _communicator._Worker() as worker:
        jobs = [worker.submit(divmod, 1, 0), worker.submit(ran.append, 1)]
    assert [type(job.exception()) for job in jobs] == [ZeroDivisionError] * 2
    assert not ran


def real_data(path):
    arrays = dict(np.load(path))
    if "edges" not in arrays:
        return arrays
    once = arrays["edges"].T  # tolokers has each undirected edge once, and ten splits
    return {
        "edge_index": np.hstack([once, once[::-1]]),
        "x": arrays["node_features"],
        "y": arrays["node_labels"],
        **{f"{name}_mask": arrays[f"{name}_masks"][0] for name in ("train", "val", "test")},
    }


def _best_epochs(data, runs):
    if not isinstance(data, ew.io.GraphData):
        ew.distributed.init(timeout=ranks.PATIENCE)
        data = open_part(data)
    return [fitted(data, *run)[2] for run in runs]


def compare_on(path, out, size, runs):
    arrays = real_data(path)
    ew.distributed.partition(arrays, size, out)
    return _best_epochs(graph_data(arrays), runs), ranks.launch(size, _best_epochs, out, runs)[0]


@pytest.mark.parametrize(("name", "size"), [("cora", 2), ("tolokers", 4)])
def test_real_data_in_brief(shared_file, tmp_path, name, size):
    runs = [(model, Batching((15, 10), 1024), 4) for model in ("sage", "gat")]
    runs.append(("gat", None, 4))
    alone, together = compare_on(shared_file(f"{name}.npz"), tmp_path, size, runs)
    for one, many in zip(alone, together, strict=True):
        assert many.val_loss == pytest.approx(one.val_loss, rel=1e-4)
        assert many.test_accuracy == pytest.approx(one.test_accuracy, abs=0.002)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["sage", "gat"])
@pytest.mark.parametrize(("name", "epochs", "least"), [("cora", 150, 0.79), ("tolokers", 40, 0.78)])
def test_sampled_recipes_come_within_a_point(shared_file, tmp_path, model, name, epochs, least):
    """Each rank draws its own dropout masks, so only means can be compared. On tolokers, always
    naming the larger class scores 0.782 with a loss of 0.525, so only the loss shows learning."""
    runs = [(model, Batching((15, 10), 1024), epochs, None, seed) for seed in range(3)]
    bests = compare_on(shared_file(f"{name}.npz"), tmp_path, 2, runs)
    one, many = (statistics.mean(best.test_accuracy for best in side) for side in bests)
    losses = [statistics.mean(best.val_loss for best in side) for side in bests]
    print(f"{name} {model}: accuracy {one:.4f} and {many:.4f}, validation loss {losses}")
    assert abs(one - many) < 0.01
    assert min(one, many) > least
    assert losses[1] == pytest.approx(losses[0], rel=0.03)
    assert name == "cora" or max(losses) < 0.5

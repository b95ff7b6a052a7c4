import random
import tarfile

import pytest
import torch
from saved import named_edges, write

from edgewise import io

pytest.importorskip("pyarrow")

EDGES = "7 30\n30 12\n"
CLEAN = "id,age,member,label\n30,1.5,1,red\n99,2,0,blue\n7,-3,1,\n12,4,0,red\n"
BODY = CLEAN.partition("\n")[2]


def read(folder, table, edges=EDGES, **options):
    return io.read_graph(write(folder, edges), nodes=write(folder, table, "nodes.csv"), **options)


@pytest.mark.parametrize(
    "table",
    [
        CLEAN,
        BODY,
        BODY.replace(",", "\t"),
        "Members\n\n" + CLEAN.replace(",", ";").replace(".", ","),
        *(CLEAN.replace("-3", negative) for negative in ("(3)", "3-", "-$3", "\u22123")),
        "paper,a,b,topic\n" + BODY,
        "paper,0,1,topic\n" + BODY,
        "# id,age,member,label\n" + BODY,
        CLEAN.replace(",1,", ",True,").replace(",0,", ",False,"),
        ",Class,age,note,member,Node ID\n0,red,1.5,a,1,30\n1,blue,2,b,0,99\n2,,-3,c,1,7\n"
        '3,red,4,"d\ne",0,12.0\n',
    ],
)
def test_variants(tmp_path, table):
    data = read(tmp_path, table)
    assert (named_edges(data), data.names) == ([("7", "30"), ("30", "12")], ["30", "99", "7", "12"])
    assert data.x.tolist() == [[1.5, 1], [2, 0], [-3, 1], [4, 0]]
    assert (data.y.tolist(), data.classes) == ([1, 0, -1, 1], ["blue", "red"])


@pytest.mark.parametrize(
    ("labels", "y", "classes"),
    [
        (["5", "0.0", "NaN"], [5, 0, -1], None),
        (["1", "-1", "0"], [1, -1, 0], None),
        (["1", "-1", "1"], [1, 0, 1], ["-1", "1"]),
        *((["US", "EU", gap], [1, 0, -1], ["EU", "US"]) for gap in ("NA", "n/a", "null", "?")),
        (["0.5", "1", "2"], [0.5, 1, 2], None),
    ],
)
def test_labels(tmp_path, labels, y, classes):
    data = read(tmp_path, "id,y\n7,{}\n30,{}\n12,{}\n".format(*labels))
    assert (data.y.tolist(), data.classes, data.x) == (y, classes, None)


def test_a_column_of_numbers_is_a_label_only_when_named(tmp_path):
    for table in ("7 1 0\n30 2 1\n12 3 0\n", "id x y\n7 1 0\n30 2 1\n12 3 0\n"):
        assert read(tmp_path, table).y is None
        data = read(tmp_path, table, label=3)
        assert (data.x.tolist(), data.y.tolist()) == ([[1], [2], [3]], [0, 1, 0])


@pytest.mark.parametrize(
    "table",
    [
        "id,split\n7,test\n30,Train\n12,validation\n5,\n",
        "id,train_mask,val_mask,test_mask\n7,0,0,true\n30,1,0,0\n12,0,1,0\n5,0,0,0\n",
    ],
)
def test_splits(tmp_path, table):
    data = read(tmp_path, table)
    masks = data.train_mask, data.val_mask, data.test_mask
    assert ([mask.nonzero().tolist() for mask in masks], data.x) == ([[[1]], [[2]], [[0]]], None)


@pytest.mark.parametrize(
    ("table", "words"),
    [
        (CLEAN.replace("12,", "13,"), r"edges\.csv: line 2: the node '12' is not in .*nodes\.csv"),
        (CLEAN + "99,1,1,red\n", r"nodes\.csv: line 6: the node '99' .* is already on line 3"),
        (CLEAN.replace("-3", "ca. 3"), "line 4: column 'age' must be a finite number"),
        (CLEAN + "Total,4.5,2,\n", "line 6: this is a row of totals"),
        (CLEAN.replace("blue", "#REF!"), "line 3: column 'label' must be a name"),
        ("paper,topic\nann,art\n", "line 1: paper, topic may be a header or a node"),
        (",a_id,b_id\n0,7,30\n1,30,12\n2,12,7\n", "could each name the nodes: give --id"),
        ("id,a,b,label\n7,1,2,0\n30,2,1\n12,1,1,0\n", "line 3: expected 4 columns, got 3"),
        (
            "id,split\n7,train\n30,tran\n",
            "line 3: column 'split' must be train, val, test or empty",
        ),
        ("id,val_mask\n7,2\n", "line 2: column 'val_mask' must be 0, 1, true or false"),
    ],
)
def test_what_is_broken_is_named(tmp_path, table, words):
    with pytest.raises(ValueError, match=words):
        read(tmp_path, table)


def test_classes_that_look_alike(tmp_path):
    with pytest.warns(UserWarning, match="line 5: 'Red' and 'red' look alike"):
        read(tmp_path, CLEAN.replace("4,0,red", "4,0,Red"))


def test_beside_a_matrix(tmp_path):
    matrix = "%%MatrixMarket matrix coordinate pattern general\n2 2 1\n1 2\n"
    data = read(tmp_path, "id,a\n2,20\n1,10\n", matrix)
    assert data.x[torch.stack(data.graph.edges())].flatten().tolist() == [10, 20]


def test_cora_as_its_makers_saved_it(tmp_path, shared_file):
    with tarfile.open(shared_file("cora.tgz")) as tar:
        cites, content = (
            write(tmp_path, tar.extractfile(f"cora/{name}").read(), name)
            for name in ("cora.cites", "cora.content")
        )
    data = io.read_graph(cites, nodes=content, undirected=True)
    known = io.read_graph(shared_file("cora.npz"))

    def signatures(data):
        words = data.x @ torch.arange(1433.0)
        sizes = data.y.bincount()[data.y]
        return sorted(torch.stack([words, sizes, data.graph.in_degrees()], 1).tolist())

    assert (data.names[0], data.classes[data.y[0]]) == ("31336", "Neural_Networks")
    assert signatures(data) == signatures(known)
    with pytest.raises(ValueError, match="a tar archive: unpack it"):
        io.read_graph(shared_file("cora.tgz"))


def test_pandas_row_numbers_are_not_the_ids(tmp_path):
    table = ",user_id,f,label\n0,2,20,a\n1,0,5,b\n2,1,10,a\n"
    data = read(tmp_path, table, "0 1\n1 2\n")
    assert (data.names, data.x.tolist()) == (["2", "0", "1"], [[20], [5], [10]])
    assert read(tmp_path, table, "0 1\n1 2\n", id=1).names is None


def people(count=40):
    rng = random.Random(0)
    return [
        {"id": f"{2100 + at:05}", "f": rng.random(), "class": "abc"[at % 3]} for at in range(count)
    ]


def read_rows(folder, rows, **options):
    text = "".join(",".join(map(str, row)) + "\n" for row in [rows[0], *(r.values() for r in rows)])
    return read(folder, text, "02100,02101\n", **options)


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("label", lambda at: at % 3),
        ("code", lambda at: 10 - at % 3),
        ("is_b", lambda at: at % 3 == 1),
        ("long_name", lambda at: ("Art", "Biology", "Chemistry")[at % 3]),
        ("account_id", lambda at: at * 7919 % 1009),
        ("row", lambda at: at + 1),
        ("joined", lambda at: f"20{at:02}-01-31"),
        ("address", lambda at: f"10.0.{at}.1"),
        ("colour", lambda at: f"#{at * 99991:06x}"),
        ("about", lambda at: f'"likes {at} things, and more"'),
    ],
)
def test_what_is_no_feature_unless_asked_for(tmp_path, name, cell):
    rows = [row | {name: cell(at)} for at, row in enumerate(people())]
    data = read_rows(tmp_path, rows)
    assert (data.features[0].name, data.x.shape, data.classes) == ("f", (40, 1), list("abc"))
    assert any(note.startswith("not used") and name in note for note in data.notes)
    assert read_rows(tmp_path, rows, features=["f", name]).x.shape[1] > 1


def test_text_with_few_values_is_one_hot_and_gaps_get_the_mean(tmp_path):
    table = "id,size,cost,label\n7,S,$1,a\n30,L,,a\n12,S,$5,b\n5,,n/a,b\n"
    data = read(tmp_path, table)
    assert data.x.tolist() == [[0, 1, 1], [1, 0, 3], [0, 1, 5], [0, 0, 3]]
    assert read(tmp_path, table, drop=["size"]).x.tolist() == [[1], [3], [5], [3]]
    other = read(tmp_path, "cost,id,size\n,7,XL\n9,30,S\n8,12,S\n", features=data.features)
    assert other.x.tolist() == [[0, 0, 3], [0, 1, 9], [0, 1, 8]]


def test_rs_default_tables(tmp_path):
    for table in (
        '"id" "age" "label"\n"1" 7 1.5 "a"\n"2" 30 2 NA\n"3" 12 4 "b"\n',
        '"","id","age","label"\n"1",7,1.5,"a"\n"2",30,2,NA\n"3",12,4,"b"\n',
        '"age";"label"\n"7";1,5;"a"\n"30";2;NA\n"12";4;"b"\n',
    ):
        data = read(tmp_path, table)
        assert (data.names, data.y.tolist()) == (["7", "30", "12"], [0, -1, 1])
        assert data.x.tolist() == [[1.5], [2], [4]]


def test_values_that_look_alike(tmp_path):
    rows = [row | {"size": ("Big", "big")[at % 2]} for at, row in enumerate(people())]
    with pytest.warns(UserWarning, match="line 3: 'big' and 'Big' look alike"):
        read_rows(tmp_path, rows)

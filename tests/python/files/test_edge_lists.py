import bz2
import csv
import gzip
import lzma
import pickle
import subprocess
import sys
import tracemalloc
from io import StringIO

import pytest
from hypothesis import given
from hypothesis import strategies as st
from saved import named_edges, write

from edgewise import io
from edgewise.io import _limits

pytest.importorskip("pyarrow")

NAMED = [("ann", "bo", 1.5), ("bo", "cy", 2.0), ("cy", "ann", 0.25)]
CLEAN = "source,target,weight\nann,bo,1.5\nbo,cy,2\ncy,ann,0.25\n"
BODY = CLEAN.partition("\n")[2]
NUMBERED = [("10", "7"), ("7", "300"), ("300", "10")]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        BODY,
        CLEAN.rstrip(),
        "\ufeff" + CLEAN,
        *(kind.compress(CLEAN.encode()) for kind in (gzip, bz2, lzma)),
        CLEAN.replace(",", "\t").encode("utf-16"),
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", "\n\n", ",\n", "\n,,\n \n")),
        *(
            text.replace(",", mark)
            for mark in ("\t", ";", " ", "|", " , ")
            for text in (CLEAN, BODY)
        ),
        CLEAN.replace(",", "  \t "),
        CLEAN.replace(",", ";").replace(".", ","),
        BODY.replace(",", ";").replace(".", ","),
        "source,target,weight\n" + BODY.replace("\n", ",\n"),
        '"source","target","weight"\n"ann","bo","1.5"\n"bo", "cy",2\ncy,ann,25e-2\n',
        "Who writes to whom\n\n" + CLEAN,
        "Who writes to whom\n\n" + BODY,
        "Letters,,\nExported,2024-01-01,\n,,\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        '# a "comment\n% another, with, commas\n' + CLEAN + "  # the end\n",
        "Weight,Kind,Target Id,Source Id\n1.5,a;b,bo,ann\n2,c;d,cy,bo\n0.25,e;f,ann,cy\n",
        "#target,source,weight\nbo,ann,1.5\ncy,bo,2\nann,cy,0.25\n",
        ",from,to,w\n0,ann,bo,1.5\n1,bo,cy,2\n2,cy,ann,0.25\n",
        "ann bo {'weight': 1.5}\nbo cy {'a': 1, 'weight': 2}\ncy ann {'weight': np.float32(.25)}\n",
    ],
)
def test_variants_of_a_named_list(tmp_path, content):
    assert named_edges(write(tmp_path, content)) == NAMED


@pytest.mark.parametrize(
    "content",
    [
        "10 7\n7 300\n300 10\n",
        "   10    7\n    7  300 # why\n  300   10  \n",
        "10\t7\n7 300\n300\t10\n",
        "My graph\n10 7\n7 300\n300 10\n",
        "paper,cites\n10,7\n7,300\n300,10\n",
        "# Nodes: 3 Edges: 3\n# FromNodeId\tToNodeId\n10\t7\n#1\t2\n7\t300\n300\t10\n",
        "1.000e+01 7.000e+00\n7.000e+00 3.000e+02\n3.000e+02 1.000e+01\n",
        "10,7.0\n7,300.0\n3e+02,10.0\n",
        "10 7 {}\n7 300 {}\n300 10 {}\n",
    ],
)
def test_variants_of_a_numbered_list(tmp_path, content):
    data = io.read_graph(write(tmp_path, content))
    assert (named_edges(data), data.names) == (NUMBERED, ["7", "10", "300"])


@pytest.mark.parametrize(("first", "names"), [(0, None), (1, range(1, 4))])
def test_consecutive_ids_keep_their_order(tmp_path, first, names):
    data = io.read_graph(write(tmp_path, f"{first + 2} {first}\n{first} {first + 1}\n"))
    assert ([ids.tolist() for ids in data.graph.edges()], data.names) == ([[2, 0], [0, 1]], names)


@pytest.mark.parametrize(
    "pair",
    [
        ("NA", "null"),
        ("007", "8"),
        ("1.100", "2.200"),
        ("0704.0001", "1001.1000"),
        ("81e3104049863b72", "1e5"),
        ("123456789012345678901234567890", "123456789012345678901234567891"),
        ("Smith, Jo", 'the "boss"'),
        ("#python", "%"),
        ("u", "v"),
    ],
)
def test_names_are_kept_as_written(tmp_path, pair):
    text = StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows([pair, pair[::-1]])
    assert named_edges(write(tmp_path, text.getvalue())) == [pair, pair[::-1]]


def test_accents_are_one_spelling_and_case_is_doubted(tmp_path):
    assert io.read_graph(write(tmp_path, "Zo\u00eb,a\na,Zoe\u0308\n")).names == ["Zo\u00eb", "a"]
    with pytest.warns(UserWarning, match="line 2: 'Ann' and 'ann' look alike"):
        assert io.read_graph(write(tmp_path, "ann,bo\nbo,Ann\n")).graph.num_nodes == 3


@given(
    edges=st.lists(st.tuples(*[st.text('abé,;"\t| ', min_size=1, max_size=4)] * 2), min_size=1),
    separator=st.sampled_from(",;\t"),
)
def test_whatever_a_csv_writer_saves(tmp_path, edges, separator):
    edges = [(f"<{a}>", f"<{b}>") for a, b in edges]
    text = StringIO()
    csv.writer(text, delimiter=separator).writerows([("src", "dst"), *edges])
    assert named_edges(write(tmp_path, text.getvalue())) == edges


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "no rows"),
        ("source,target\n", "there is a header, and no rows"),
        ("1\n2\n", "line 1: an edge needs a source and a target"),
        ("1 2\n\n# c\n3\n4 5\n", "line 4: expected 2 columns, got 1"),
        ("1\n2 3\n4 5\n", "line 1: expected 2 columns, got 1"),
        ("1 2 3\n2 3\n4 5\n", "line 1: expected 2 columns, got 3"),
        ("1,2\n" * 300 + "3,4,5\n", "line 301: expected 2 columns, got 3"),
        ('src,dst,note\n1,2,"a\nb"\n2,3,c\n3,4,d,e\n', "line 5: expected 3 columns, got 4"),
        ('src,dst,note\n1,2,"a\nb"\n2,,c\n', "line 4: column 'dst' must name a node"),
        ("ann,bo\nbo,cy,2\ncy,ann,3\n", "line 1: expected 3 columns, got 2"),
        (CLEAN + '"dee,ann,1\n', "line 5: a quotation mark is never closed"),
        (CLEAN + '"dee,ann,1\n"eve,bo,1\n', "line 5: column 'source' must be one line"),
        (CLEAN + "Total,,3.75\n", "line 5: column 'target' must name a node, got nothing"),
        (CLEAN + CLEAN, "line 5: the header comes again"),
        (CLEAN + "#python,ann,1\n", "'#python,ann,1' may be a comment or a row"),
        *(
            (CLEAN.replace("0.25", cell), "line 4: column 'weight' must be a finite number")
            for cell in ("n/a", "", "inf", "1e99", '"0,25"')
        ),
        ("a;b;1,234\nb;a;2\n", "line 1: column 3 is unclear: give --decimal"),
        ("a;b;1.234\nb;a;2\n", "line 1: column 3 is unclear: give --decimal"),
        ("a b 0,5\nb c 1,25\n", "give --separator"),
        ("Source,Target\nWalmart,Target\nSource,Walmart\n", "may be a header or a row"),
        *(
            (f"7;1{mark}200\n1200;2{mark}500\n7;3{mark}100\n", "line 1: column 2 must be a whole")
            for mark in ",. \u00a0'"
        ),
        ("1,2\n2,3\n3,n/a\n", "line 3: column 2 must be a whole number like the other ids"),
        ("1,2\n#N/A,3\n", "line 2: column 1 must be a name, and not a spreadsheet's error"),
        ("1 2 #DIV/0!\n2 3 1\n3 1 1\n", "line 1: column 3 must be a finite number"),
        ("1;2\n2;3.000\n", "line 2: column 2 must be an id without a mark between thousands"),
        ("target,weight\n1,2\n", "not clear which of the columns target, weight"),
        ("1,2\n2,1.23457E+11\n", "line 2: .*did a spreadsheet round it"),
        ("person,friend\nann,bo\n", "line 1: .* may be a header or an edge"),
        ("id,user,item\n1,2,3\n", "not clear which of the columns id, user, item"),
        ("ann likes bo\nbo likes ann\n", "line 1: there are 3 columns"),
        ("1 2 1 1700000000\n", "line 1: there are 4 columns"),
        ("1000000000000 3\n0 1\n1 2\n2 0\n", "line 1: .* may count the nodes and edges"),
        (b"a,b\nb,Zo\xeb\n", "this is not UTF-8.*Zo.*--encoding"),
        ("a,b\nb,c\0\n", "there is a NUL"),
        (gzip.compress(CLEAN.encode())[:-9], "cut short"),
        ('{"edges": [[0, 1]]}', "this is JSON"),
        (b"\x89HDF\r\n\x1a\n", "this is HDF5"),
        (pickle.dumps([(0, 1)]), "a pickle, which is never loaded"),
    ],
)
def test_what_is_broken_or_ambiguous_is_named(tmp_path, content, words):
    with pytest.raises(ValueError, match=rf"edges\.csv: .*{words}"):
        io.read_graph(write(tmp_path, content))


@pytest.mark.parametrize(
    ("content", "columns", "edges"),
    [
        ("person,friend\nann,bo\n", ["person", "friend"], [("ann", "bo")]),
        ("person,friend\nann,bo\n", [1, 2], [("person", "friend"), ("ann", "bo")]),
        ("id,user,item\n1,2,3\n", ["Item", "user", "1"], [("3", "2", 1.0)]),
        ("ann likes bo\n", [1, 3], [("ann", "bo")]),
    ],
)
def test_columns_settle_it(tmp_path, content, columns, edges):
    assert named_edges(write(tmp_path, content), columns=columns) == edges


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (
            {"columns": ["source", "nope"]},
            "one of source, target, weight or a position from 1 to 3",
        ),
        ({"columns": [0, 1]}, "a position from 1 to 3, got 0"),
        ({"columns": [1, "source"]}, "different columns"),
        ({"columns": "ab"}, "must list a source"),
        ({"label": "y"}, "give that with --nodes"),
        ({"split": 1}, "not several splits"),
    ],
)
def test_bad_options(tmp_path, options, words):
    with pytest.raises(ValueError, match=words):
        io.read_graph(write(tmp_path, CLEAN), **options)


def test_undirected_adds_only_what_is_missing(tmp_path):
    edges = named_edges(write(tmp_path, "0 1 5\n1 0 6\n1 2 7\n2 2 8\n"), undirected=True)
    assert edges == [("0", "1", 5), ("1", "0", 6), ("1", "2", 7), ("2", "2", 8), ("2", "1", 7)]


def test_text_that_memory_cannot_hold(tmp_path, monkeypatch):
    monkeypatch.setattr(_limits, "memory", lambda: 2**21)
    with pytest.raises(ValueError, match=r"save the graph as an \.npz.* this process may have"):
        io.read_graph(write(tmp_path, gzip.compress(b"0 1\n" * 2**18)))


def test_one_hot_columns_that_memory_cannot_hold_are_never_made(tmp_path, monkeypatch):
    nodes = tmp_path / "nodes.csv"
    nodes.write_text("id,word\n" + "".join(f"{at},w{at}\n" for at in range(8000)))
    edges = write(tmp_path, "0,1\n")
    io.read_graph(edges, nodes=nodes)  # imports are not counted
    monkeypatch.setattr(_limits, "memory", lambda: 2**24)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=r"features of shape \[8000, 8000\]"):
            io.read_graph(edges, nodes=nodes, features=["word"])
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()


def test_the_processs_own_limit_counts():
    code = (
        "import resource, edgewise.io._limits as limits\n"
        "mapped = int(open('/proc/self/statm').read().split()[0]) * resource.getpagesize()\n"
        "resource.setrlimit(resource.RLIMIT_AS, (mapped + 2**28, -1))\n"
        "limits.check_counts('it', 10**5)\n"
        "limits.check_counts('it', 2 * 10**7)\n"
    )
    ran = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert "20,000,000 nodes and 0 edges, which would take 0.9 GiB" in ran.stderr


@pytest.mark.parametrize(
    ("content", "options", "edges"),
    [
        (
            "Source,Target\nWalmart,Target\nCostco,Walmart\n",
            {},
            [("Walmart", "Target"), ("Costco", "Walmart")],
        ),
        ("source target weight\n1 2 0,5\n2 3 1,25\n", {}, [("1", "2", 0.5), ("2", "3", 1.25)]),
        ("1 2 0,5\n2 3 1,25\n", {}, [("1", "2", 0.5), ("2", "3", 1.25)]),
        ("a b 0,5\nb c 1,25\n", {"separator": " "}, [("a", "b", 0.5), ("b", "c", 1.25)]),
        ("a b {}\nc d {'weight': 2}\nb c {}\n", {}, [("a", "b", 1), ("c", "d", 2), ("b", "c", 1)]),
        ('a,b,"1,234.5"\nb,a,2\n', {}, [("a", "b", 1234.5), ("b", "a", 2)]),
        ("a;b;1,5\nb;a;1.234,5\n", {}, [("a", "b", 1.5), ("b", "a", 1234.5)]),
        ("a;b;1,250\nb;a;2\n", {"decimal": ","}, [("a", "b", 1.25), ("b", "a", 2)]),
        ("a;b;1,250\nb;a;2\n", {"decimal": "."}, [("a", "b", 1250), ("b", "a", 2)]),
        (b"a,Zo\xeb\nZo\xeb,a\n", {"encoding": "cp1252"}, [("a", "Zoë"), ("Zoë", "a")]),
        ("02134,10001\n10001,02135\n", {}, [("02134", "10001"), ("10001", "02135")]),
        ('"from" "to"\n"1" "a" "b"\n"2" "b" "c"\n', {}, [("a", "b"), ("b", "c")]),
        ("% asym posweighted\n% 2 3 3\n1 2 4 99\n2 3 5 98\n", {}, [("1", "2", 4), ("2", "3", 5)]),
        ("src,dst,day\n10.0.0.1,10.0.0.2,2024-01-31\n", {}, [("10.0.0.1", "10.0.0.2")]),
    ],
)
def test_files_that_invite_a_wrong_guess(tmp_path, content, options, edges):
    assert named_edges(write(tmp_path, content), **options) == edges


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(ImportError, match=r"needs pyarrow: pip install 'edgewise\[files\]'"):
        io.read_graph(write(tmp_path, CLEAN))


@given(st.lists(st.sampled_from([*'01a.,; \t\n\n"#{}', "src", "dst", "1e400", "\u00a0"])))
def test_any_text_gives_a_graph_or_a_message(tmp_path, pieces):
    try:
        outcome = io.describe(io.read_graph(write(tmp_path, "".join(pieces))))
    except ValueError as error:
        outcome = str(error)
    assert any(words in outcome for words in ("read as", ": line ", "no rows", "not clear", "JSON"))


def test_slashdot(shared_file):
    data = io.read_graph(shared_file("soc-Slashdot0902.txt.gz"))
    assert (data.graph.num_nodes, data.graph.num_edges, data.names) == (82168, 948464, None)

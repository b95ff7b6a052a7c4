"""The four RDF graphs of Ristoski et al. (2016), with the types that DGL reads into their names."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import torch

from edgewise.compat.dgl._conversion import to_heterogeneous
from edgewise.compat.dgl.base import ETYPE, NID, NTYPE, dgl_warning
from edgewise.compat.dgl.convert import graph
from edgewise.compat.dgl.data._builtin import SingleGraph
from edgewise.compat.dgl.data._files import _get_dgl_url, load_info, save_info
from edgewise.compat.dgl.data.graph_serialize import load_graphs, save_graphs


@dataclass
class Entity:
    id: Any
    cls: Any

    def __str__(self) -> str:
        return f"{self.cls}/{self.id}"


@dataclass
class Relation:
    cls: str


def _kind(term: Any) -> str:
    """ "Literal", "BNode" or "URIRef", as rdflib names them; "str" for a name from a table."""
    return type(term).__name__


class RDFGraphDataset(SingleGraph):
    """One typed graph. The nodes of `predict_category` have `label`, and a train and a test mask.

    A subclass says how terms are read. Where one is read as None, its triple is left out.
    """

    _columns: ClassVar[tuple[int, int]] = (0, 2)  # of the entity and its label, in the tables

    def __init__(
        self,
        name: str,
        url: str,
        predict_category: str,
        print_every: int = 10000,
        insert_reverse: bool = True,
        raw_dir: str | None = None,
        force_reload: bool = False,
        verbose: bool = True,
        transform: Any = None,
    ) -> None:
        self.predict_category, self._insert_reverse = predict_category, insert_reverse
        super().__init__(name, url, raw_dir, (), force_reload, verbose, transform)

    def parse_entity(self, term: Any) -> Entity | None:
        raise NotImplementedError(f"{type(self).__name__} must define parse_entity")

    def parse_relation(self, term: Any) -> Relation | None:
        raise NotImplementedError(f"{type(self).__name__} must define parse_relation")

    def process_tuple(self, raw_tuple: Any, sbj: Any, rel: Any, obj: Any) -> Any:
        return None if None in (sbj, rel, obj) else (sbj, rel, obj)

    def process_idx_file_line(self, line: str) -> tuple[str, str]:
        cells = line.strip().split("\t")
        return cells[self._columns[0]], cells[self._columns[1]]

    def _triples(self) -> Iterator[Any]:
        import rdflib

        files = [
            path for path in sorted(Path(self.raw_path).iterdir()) if path.suffix in (".nt", ".n3")
        ]
        if not files:
            raise FileNotFoundError(f"{self.raw_path} has no .nt or .n3 file")
        for terms in sorted(t for path in files for t in rdflib.Graph().parse(path)):
            parts = (
                self.parse_entity(terms[0]),
                self.parse_relation(terms[1]),
                self.parse_entity(terms[2]),
            )
            if self.process_tuple(terms, *parts) is not None:
                yield parts

    def process(self) -> None:
        nodes, ntypes, etypes = dict[str, int](), dict[str, int](), dict[str, int]()
        of_node, rows = dict[int, int](), []
        for subject, relation, target in self._triples():
            ends = [nodes.setdefault(str(entity), len(nodes)) for entity in (subject, target)]
            for node, entity in zip(ends, (subject, target), strict=True):
                of_node.setdefault(node, ntypes.setdefault(entity.cls, len(ntypes)))
            # A module cannot have a child called "type".
            name = "rdftype" if relation.cls == "type" else relation.cls
            rows.append((*ends, etypes.setdefault(name, len(etypes))))
        (src, dst, of_edge), names = torch.tensor(rows).T, list(etypes)
        if self._insert_reverse:
            src, dst, of_edge = (
                torch.cat([src, dst]),
                torch.cat([dst, src]),
                torch.cat([of_edge, of_edge + len(names)]),
            )
            names += [f"rev-{name}" for name in etypes]
        whole = graph((src, dst), num_nodes=len(nodes))
        whole.ndata[NTYPE], whole.edata[ETYPE] = torch.tensor(list(of_node.values())), of_edge
        self._g = to_heterogeneous(whole, list(ntypes), names)
        self._read_labels(nodes)

    def _read_labels(self, nodes: dict[str, int]) -> None:
        data, classes = self._g.nodes[self.predict_category].data, dict[str, int]()
        local = {node: at for at, node in enumerate(data[NID].tolist())}
        labels = torch.full((len(local),), -1)
        for mask, file in (("train_mask", "trainingSet.tsv"), ("test_mask", "testSet.tsv")):
            data[mask] = torch.zeros(len(local), dtype=torch.bool)
            for line in filter(
                str.strip, Path(self.raw_path, file).read_text("utf-8").splitlines()[1:]
            ):
                name, label = self.process_idx_file_line(line)
                if (at := local.get(nodes.get(str(self.parse_entity(name))))) is None:
                    dgl_warning(f"{name}, in {file}, is left out, for it has no edge")
                else:
                    data[mask][at], labels[at] = True, classes.setdefault(label, len(classes))
        data["label"] = data["labels"] = labels
        self._num_classes = len(classes)

    def _cache(self, suffix: str) -> Path:
        """Named as DGL names it, unless there are no reverse edges."""
        return Path(
            self.save_path,
            f"{self.name}_dgl_graph{'' if self._insert_reverse else '_one_way'}{suffix}",
        )

    def has_cache(self) -> bool:
        return self._cache(".bin").exists() and self._cache(".pkl").exists()

    def save(self) -> None:
        save_graphs(self._cache(".bin"), self._g)
        save_info(
            self._cache(".pkl"),
            {"num_classes": self._num_classes, "predict_category": self.predict_category},
        )

    def load(self) -> None:
        self._g, self._num_classes = (
            load_graphs(self._cache(".bin"))[0][0],
            load_info(self._cache(".pkl"))["num_classes"],
        )
        data = self._g.nodes[self.predict_category].data
        data.update(
            {name: data[name].bool() for name in ("train_mask", "test_mask")}, label=data["labels"]
        )


class _Published(RDFGraphDataset):
    _about: ClassVar[tuple[str, str]]  # its name, and the type to predict
    entity_prefix: ClassVar[str]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        name = f"{self._about[0]}-hetero"
        super().__init__(
            name, _get_dgl_url(f"dataset/rdf/{name}.zip"), self._about[1], *args, **kwargs
        )

    def _is_own(self, term: Any) -> bool:
        return _kind(term) not in ("Literal", "BNode") and str(term).startswith(self.entity_prefix)


class AIFBDataset(_Published):
    _about, entity_prefix = ("aifb", "Personen"), "http://www.aifb.uni-karlsruhe.de/"

    def parse_entity(self, term: Any) -> Entity | None:
        if self._is_own(term):
            parts = str(term).split("/")
            return Entity(parts[5], parts[3])
        return Entity(str(term), "_Literal") if _kind(term) == "Literal" else None

    def parse_relation(self, term: Any) -> Relation | None:
        name = str(term).rpartition("/")[2]
        return None if name in ("ontology#employs", "ontology#affiliation") else Relation(name)


class MUTAGDataset(_Published):
    _about, entity_prefix = ("mutag", "d"), "http://dl-learner.org/carcinogenesis#"

    def parse_entity(self, term: Any) -> Entity | None:
        if self._is_own(term):
            name = str(term).removeprefix(self.entity_prefix)
            numbered = re.match(r"(d|bond)[0-9]", name)
            return Entity(name, numbered and numbered[1])
        return Entity(str(term), "_Literal") if _kind(term) == "Literal" else None

    def parse_relation(self, term: Any) -> Relation | None:
        name = str(term).removeprefix(self.entity_prefix).rpartition("/")[2]
        return None if name == "isMutagenic" else Relation(name)

    def process_tuple(self, raw_tuple: Any, sbj: Any, rel: Any, obj: Any) -> Any:
        """An entity whose name does not tell its type gets that from the relation."""
        if None in (sbj, rel, obj):
            return None
        if not self._is_own(raw_tuple[1]):
            sbj.cls, obj.cls = sbj.cls or "SCHEMA", "SCHEMA"
        obj.cls = obj.cls or rel.cls
        return sbj, rel, obj


class BGSDataset(_Published):
    _about, entity_prefix, _columns = (
        ("bgs", "Lexicon/NamedRockUnit"),
        "http://data.bgs.ac.uk/",
        (1, 2),
    )

    def parse_entity(self, term: Any) -> Entity | None:
        parts = str(term).split("/")
        if (
            not self._is_own(term)
            or len(parts) != 7
            or str(term).startswith(f"{self.entity_prefix}ref/CurrentStatus")
        ):
            return None
        return Entity(parts[6], "/".join(parts[4:6]))

    def parse_relation(self, term: Any) -> Relation | None:
        if not str(term).startswith(f"{self.entity_prefix}ref"):
            return Relation(str(term).replace(".", "_"))
        name = "/".join(str(term).split("/")[4:6])
        return Relation(name) if "/" in name and name != "Lexicon/hasLithogenesis" else None


class AMDataset(_Published):
    _about, entity_prefix = ("am", "proxy"), "http://purl.org/collections/nl/am/"

    def parse_entity(self, term: Any) -> Entity | None:
        if self._is_own(term):
            parts = str(term).removeprefix(self.entity_prefix).split("-")
            return Entity(parts[1], parts[0]) if len(parts) == 2 else Entity(parts, "TYPE")
        return Entity(str(term), "_BNode") if _kind(term) == "BNode" else None

    def parse_relation(self, term: Any) -> Relation | None:
        if not self._is_own(term):
            return Relation(str(term).replace(".", "_"))
        name = str(term).removeprefix(self.entity_prefix)
        return None if name in ("objectCategory", "material") else Relation(name)

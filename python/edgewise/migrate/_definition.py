"""An operator's `OpDef` class: its tensors, attributes and data types on one chip."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from edgewise.migrate import _sdk
from edgewise.migrate._combinations import (
    COMPUTED,
    Arguments,
    Port,
    Row,
    built_rows,
    dense_rows,
    unusable,
    written_rows,
)
from edgewise.migrate._evaluate import Constants
from edgewise.migrate._flow import Branch, statements
from edgewise.migrate._locate import Located
from edgewise.migrate._outline import declarations
from edgewise.migrate._source import (
    Call,
    Place,
    Refusal,
    Token,
    call_at,
    calls,
    closing,
    names,
    spell,
    split,
    text_at,
    texts,
)

_HOOKS = ("SetTiling", "SetTilingParse", "SetInferShape", "SetInferDataType")
_OWN_CALLS = (
    "Input",
    "Output",
    "Attr",
    "AICore",
    "AICPU",
    "EnableFallBack",
    "Comment",
    "SetInferShape",
    "SetInferShapeRange",
    "SetInferDataType",
    "FormatMatchMode",
)
_ARGUMENTS = {"ExtendCfgInfo": 2} | dict.fromkeys(
    [*_HOOKS, *_OWN_CALLS[:3], "AddConfig", "ParamType", "AttrType", "Follow", "InitValue"], 1
)
_ARGUMENTS |= {what + form: 1 for what in ("DataType", "Format") for form in ("", "List")}
_ATTRIBUTE_TYPES = ("Int", "Float", "Bool", "String", "ListInt", "ListFloat", "ListBool")


class Attribute(NamedTuple):
    name: str
    type: str
    default: list[Token] | None
    place: Place


class _Function(NamedTuple):
    parameters: Arguments
    body: list[Token]


@dataclass
class _Config:
    inputs: dict[str, Port] = field(default_factory=dict)
    outputs: dict[str, Port] = field(default_factory=dict)
    extras: dict[str, str] = field(default_factory=dict)

    def copy(self) -> "_Config":
        return _Config(dict(self.inputs), dict(self.outputs), dict(self.extras))


class Definition:
    def __init__(self, located: Located, soc: str | None) -> None:
        self.name, self.folder, self.source = located.name, located.folder, located.source
        self._tokens = located.unit.tokens
        self.constants = Constants(self._tokens)
        self.place = self._tokens[located.start + 1].place
        self.attributes: list[Attribute] = []
        self.hooks: dict[str, list[Token]] = {}
        self.notes: list[tuple[Place, str]] = []
        self._base = _Config()
        self._configs: dict[str, _Config] = {}
        everything = list(declarations(self._tokens))
        start = self._tokens[located.start]
        own = [member for d in everything if d.tokens[0] is start for member in d.members]
        self._functions = {
            d.name: _Function(d.parameters, d.inside)
            for d in everything + own
            if d.kind == "function"
        }
        if self.name not in self._functions:
            raise Refusal(self.place, COMPUTED, "its constructor is not in the class")
        self._run(self._functions.pop(self.name).body, {})

        self.soc = self._choose(soc)
        self.chip = _sdk.CHIPS[self.soc]
        config = self._configs[self.soc]
        self.extras = self._base.extras | config.extras
        self.inputs = _overlay(self._base.inputs, config.inputs)
        self.outputs = _overlay(self._base.outputs, config.outputs)
        self.ports = self.inputs + self.outputs
        for port in self.ports:
            if "OutputShapeDependOnCompute" in port.settings:
                raise Refusal(port.place, "the kernel decides an output's shape", port.name)
        self.rows = self._rows()

    @property
    def compile_info(self) -> str:
        """The type given to `OP_ADD`, if any."""
        added = (c.arguments for c in calls(self._tokens, "OP_ADD") if c.arguments[1:])
        return next((spell(given[1]) for given in added if spell(given[0]) == self.name), "")

    def _choose(self, soc: str | None) -> str:
        usable = [name for name in _sdk.CHIPS if name in self._configs]
        if soc in usable or (soc is None and usable):
            return soc or usable[0]
        listed = "it lists " + (", ".join(self._configs) or "none")
        wanted = soc or "a chip with direct launch"
        raise Refusal(self.place, f"the operator is not configured for {wanted}", listed)

    def _run(self, body: list[Token], variables: dict[str, _Config]) -> _Config:
        """Follows a constructor or one of its helpers, and returns the configuration it returns."""
        for statement in statements(_unrolled(body)):
            if isinstance(statement, Branch):
                raise Refusal(statement.head[0].place, COMPUTED, "if")
            tokens = [t for t in statement[:-1] if t.text not in ("const", "static", "constexpr")]
            words = texts(tokens)
            for own in (["this", "->"], ["*", "this", "."]):  # the second, through a reference
                if words[: len(own)] == own:
                    tokens, words = tokens[len(own) :], words[len(own) :]
            if not words:
                continue
            if words[0] == "return":
                return self._config(tokens[1:], variables)
            if words[0] == "auto" and words[2:4] == ["=", "["]:
                opening = closing(tokens, 3) + 1
                taken = split(tokens[opening + 1 : closing(tokens, opening)])
                self._functions[words[1]] = _Function(taken, tokens[words.index("{") + 1 : -1])
            elif words[0] == "OpAICoreConfig" or (words[0] == "auto" and self._builds(words)):
                given = tokens[3:] if words[2:3] == ["="] else []
                variables[words[1]] = self._config(given, variables)
            elif words[0] in variables:
                self._chain(tokens[2:], variables[words[0]], variables)
            elif words[0] in self._functions and (call := call_at(tokens, 0)):
                self._call(call, variables)
            elif words[0] in _OWN_CALLS:
                self._chain(tokens, self._base, variables)
            elif words[0] in ("for", "while", "do", "switch", "MC2") or self._touches(
                words, variables
            ):
                raise Refusal(tokens[0].place, COMPUTED, spell(tokens[:8]))
        return _Config()

    def _builds(self, words: list[str]) -> bool:
        function = self._functions.get(words[3 + 2 * (words[3:4] == ["this"]) :][0])
        return "OpAICoreConfig" in words or bool(
            function and "OpAICoreConfig" in names(function.body)
        )

    def _touches(self, words: list[str], variables: dict[str, _Config]) -> bool:
        """Whether a statement that we do not follow could change the definition."""
        return bool({"this", *_OWN_CALLS, *variables} & set(words))

    def _call(self, call: Call, variables: dict[str, _Config]) -> _Config:
        """Runs a helper with its arguments written in place of its parameters."""
        function = self._functions.pop(call.name.text)  # so that it cannot call itself
        bound = {}
        for index, parameter in enumerate(function.parameters):
            declared, *default = split(parameter, "=")
            bound[declared[-1].text] = [*call.arguments[index : index + 1], *default, []][0]
        body = [new for token in function.body for new in bound.get(token.text, [token])]
        config = self._run(body, dict(variables))
        self._functions[call.name.text] = function
        return config

    def _config(self, tokens: list[Token], variables: dict[str, _Config]) -> _Config:
        tokens = tokens[2:] if text_at(tokens, 0) == "this" else tokens
        if not tokens or tokens[0].text == "OpAICoreConfig":
            return _Config()
        if len(tokens) == 1 and tokens[0].text in variables:
            return variables[tokens[0].text].copy()
        call = call_at(tokens, 0)
        if call and call.last == len(tokens) - 1 and call.name.text in self._functions:
            return self._call(call, variables)
        raise Refusal(tokens[0].place, COMPUTED, spell(tokens[:8]))

    def _chain(self, tokens: list[Token], config: _Config, variables: dict[str, _Config]) -> None:
        links = list(chain(tokens))
        for link in links:
            needed = _ARGUMENTS.get(link.name.text, 0)
            if len(link.arguments) < needed or not all(link.arguments):
                raise Refusal(link.name.place, "a call lacks an argument", link.name.text)
        if not links:
            return
        first = links[0]
        if first.name.text in ("Input", "Output", "Attr"):
            name = _string(first.arguments[0])
            settings = {link.name.text: link.arguments for link in links[1:]}
            if first.name.text == "Attr":
                self.attributes.append(_attribute(name, settings, first.name.place))
            else:
                ports = config.inputs if first.name.text == "Input" else config.outputs
                earlier = ports[name].settings if name in ports else {}
                ports[name] = Port(name, first.name.place, earlier | settings)
            return
        for link in links:
            if link.name.text in _HOOKS:
                self.hooks[link.name.text.removeprefix("Set")] = link.arguments[0]
            elif link.name.text == "AddConfig":
                soc, given, *_ = *link.arguments, []
                self._configs[_string(soc)] = self._config(given, variables)
            elif link.name.text == "ExtendCfgInfo":
                config.extras[_string(link.arguments[0])] = _string(link.arguments[1])

    def _rows(self) -> list[Row]:
        try:
            rows = written_rows(self.ports, self._tokens)
        except Refusal as refusal:
            lists = sorted(self.folder.glob(f"op_host/config/{self.soc}/*_binary.json"))
            if refusal.reason != COMPUTED or len(lists) != 1:
                raise
            rows = built_rows(self.ports, lists[0])
            note = "The definition computes its data types, so they were read from this list."
            self.notes.append((Place(lists[0], 1), note))
        if left_out := sorted({name for row in rows for name in unusable(row)}):
            self.notes.append(
                (self.place, f"Combinations with {', '.join(left_out)} are left out.")
            )
        return dense_rows(rows, self.place)


def _unrolled(body: list[Token]) -> list[Token]:
    """Writes out each `for (auto name : names) {...}` over a local array of strings."""
    words = texts(body)
    for index, word in enumerate(words):
        loop = call_at(body, index) if word == "for" else None
        if not loop or words[loop.last - 2] != ":" or text_at(body, loop.last + 1) != "{":
            continue
        variable, _, array = words[loop.last - 3 : loop.last]
        declared = words.index(array)
        written_out = words[declared + 1 : declared + 5] == ["[", "]", "=", "{"]
        if written_out and words.count(array) == 2:  # so nothing can have changed it
            items = split(body[declared + 5 : closing(body, declared + 4)])
            end = closing(body, loop.last + 1)
            inside = body[loop.last + 2 : end]
            if all(len(item) == 1 and item[0].text[0] == '"' for item in items):
                copies = [item[0] if t.text == variable else t for item in items for t in inside]
                return _unrolled(body[:index] + copies + body[end + 1 :])
    return body


def chain(tokens: Sequence[Token]) -> Iterator[Call]:
    """The calls of `a(...).b<T>(...).c(...)`."""
    index = 0
    while index < len(tokens) and tokens[index].text != ";":
        name = tokens[index]
        if text_at(tokens, index + 1) == "<" and "(" in texts(tokens[index:]):
            index += texts(tokens[index:]).index("(") - 1
        call = call_at(tokens, index)
        if call is None:
            raise Refusal(name.place, COMPUTED, spell(tokens[:8]))
        yield call._replace(name=name)
        index = call.last + 1 + (text_at(tokens, call.last + 1) == ".")


def _string(tokens: list[Token]) -> str:
    if not tokens or any(token.text[0] != '"' for token in tokens):
        raise Refusal(tokens[0].place, COMPUTED, spell(tokens))
    return "".join(token.text[1:-1] for token in tokens)


def _attribute(name: str, settings: dict[str, Arguments], place: Place) -> Attribute:
    kind = next((kind for kind in _ATTRIBUTE_TYPES if kind in settings), None)
    if kind is None:
        raise Refusal(place, "an attribute's type has no PyTorch counterpart", name)
    optional = "OPTIONAL" in names(settings.get("AttrType", [[]])[0])
    return Attribute(name, kind, settings[kind][0] if optional and settings[kind] else None, place)


def _overlay(base: dict[str, Port], special: dict[str, Port]) -> list[Port]:
    """The operator's tensors, with what one chip's configuration says of them."""
    return [
        Port(name, port.place, port.settings | special.get(name, port).settings)
        for name, port in (base | {k: v for k, v in special.items() if k not in base}).items()
    ]

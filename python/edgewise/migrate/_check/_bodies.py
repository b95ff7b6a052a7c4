"""Kernel bodies, tiling code and struct fields, compared with the original token for token."""

from collections.abc import Callable, Iterator, Sequence

from edgewise.migrate._check._arithmetic import check_arithmetic
from edgewise.migrate._check._target import Difference, Target, agreeing, compare, without_guards
from edgewise.migrate._closure import Closure
from edgewise.migrate._evaluate import evaluate
from edgewise.migrate._glue import glued, host_glue, kernel_glue
from edgewise.migrate._operator import Operator
from edgewise.migrate._outline import Declaration, fields
from edgewise.migrate._project import FOLDER, project
from edgewise.migrate._source import Source, Token, call_at, lex, text_at, texts
from edgewise.migrate._structs import BEGIN, Struct, last_name

Normal = Callable[[Sequence[Token]], list[Token]]
_CORE_QUALIFIERS = {"__aicore__", "__vector__", "__cube__", "__mix__", "__schedmode__"}


def as_kernel(operator: Operator) -> Normal:
    def normal(tokens: Sequence[Token]) -> list[Token]:
        tokens = without_guards(tokens)
        return glued(tokens, kernel_glue(tokens, operator.default_struct))

    return normal


def _as_host(tokens: Sequence[Token]) -> list[Token]:
    tokens = without_guards(tokens)
    return glued(tokens, host_glue(tokens))


def _identity(declaration: Declaration) -> object:
    return declaration.scope, declaration.name, "__aicore__" in declaration.uses


class _Side:
    """Holds the declarations and macros of one side against their namesakes in the target."""

    def __init__(
        self, operator: Operator, target: Target, closure: Closure, normal: Normal
    ) -> None:
        self.operator, self.target, self.closure, self.normal = operator, target, closure, normal
        self._normalised: dict[Declaration, list[Token]] = {}

    def tokens(self, declaration: Declaration) -> list[Token]:
        if declaration not in self._normalised:
            self._normalised[declaration] = self.normal(declaration.written)
        return self._normalised[declaration]

    def originals(self) -> Iterator[Declaration]:
        for source in self.closure.sources:
            for declaration in self.closure.declarations(source):
                is_glue = declaration.name == BEGIN or "__global__" in declaration.uses
                is_glue |= self.operator.kernel.is_entry(declaration)
                # A hand may drop using-directives and macro statements; ours are checked later.
                if declaration.name and declaration.kind != "macro" and not is_glue:
                    yield declaration

    def namesakes(self, original: Declaration) -> list[Declaration]:
        """Those in a file of the original's name, or else those anywhere."""
        found = self.target.declarations.get(original.name, [])
        found = [d for d in found if (d.kind == "prototype") == (original.kind == "prototype")]
        return [d for d in found if d.place.path.name == original.place.path.name] or found

    def has_copy(self, original: Declaration) -> bool:
        wanted = texts(self.tokens(original))
        return any(texts(self.tokens(found)) == wanted for found in self.namesakes(original))

    def insist(self, original: Declaration, what: str) -> None:
        """Raises for a declaration that has no exact copy."""
        wanted = self.tokens(original)
        found = [self.tokens(d) for d in self.namesakes(original)]
        if not found:
            raise Difference(
                self.target.root, f"{what} `{original.name}` is missing", original.place
            )
        nearest = max(found, key=lambda tokens: agreeing(wanted, tokens))
        compare(wanted, nearest, f"{what} `{original.name}`", original.place)

    def check_macros(self) -> None:
        originals: dict[str, list[list[Token]]] = {}
        for source in self.closure.sources:
            for directive in self.closure.macros(source):
                tokens = self.normal(directive.arguments)
                originals.setdefault(tokens[0].text, []).append(tokens)
        for name, forms in originals.items():
            found = [self.normal(d.arguments) for d in self.target.macros.get(name, [])]
            logs = any(word in name for word in ("LOG", "CHECK", "REPORT"))
            if found and not logs and not any(texts(a) == texts(b) for a in forms for b in found):
                compare(forms[0], found[0], f"the macro `{name}`", forms[0][0].place)


def check_kernel(operator: Operator, target: Target) -> int:
    side = _Side(operator, target, operator.kernel.closure, as_kernel(operator))
    originals = list(side.originals())
    copied = {original.name for original in originals if side.has_copy(original)}
    for original in originals:
        # Of an outside helper, a closure may be tighter than ours.
        optional = original.name in copied or original.name not in target.names
        if (operator.tree.owns(original.place.path) or not optional) and not side.has_copy(
            original
        ):
            side.insist(original, "the kernel's")
    _check_no_variants(side, originals)
    side.check_macros()
    for source in operator.kernel.files:
        same_name = [s for s in target.sources if s.path.name == source.path.name]
        is_whole = operator.tree.owns(source.path) and "__global__" not in texts(source.tokens)
        is_whole &= source is not operator.kernel.declaration.source
        if is_whole and len(same_name) == 1 and not target.is_ours:
            wanted, found = side.normal(source.tokens), side.normal(same_name[0].tokens)
            compare(wanted, found, "the kernel's file", same_name[0].place(0))
    if target.is_ours:
        _check_entry_body(operator, target)
    return len(originals)


def _check_no_variants(side: _Side, originals: list[Declaration]) -> None:
    """An exact copy somewhere does not excuse an altered one elsewhere."""
    forms: dict[object, list[list[Token]]] = {}
    for original in originals:
        if "__aicore__" in original.uses:
            forms.setdefault(_identity(original), []).append(side.tokens(original))
    for found in (d for same in side.target.declarations.values() for d in same):
        if known := forms.get(_identity(found)):
            tokens = side.tokens(found)
            if all(texts(form) != texts(tokens) for form in known):
                nearest = max(known, key=lambda form: agreeing(form, tokens))
                compare(nearest, tokens, f"the kernel's `{found.name}`", found.place)


def _check_entry_body(operator: Operator, target: Target) -> None:
    original, normal = operator.kernel.declaration, as_kernel(operator)

    def body(declaration: Declaration) -> list[Token]:
        opening = declaration.tokens[declaration.body].start
        return normal([token for token in declaration.written if token.start >= opening])

    found = [body(d) for d in target.declarations.get(operator.name, []) if d.kind == "function"]
    nearest = max(found, key=lambda tokens: agreeing(body(original), tokens), default=[])
    compare(body(original), nearest, f"the kernel's `{operator.name}`", original.place)


def check_host(operator: Operator, target: Target) -> int:
    side = _Side(operator, target, operator.host.closure, _as_host)
    originals = list(side.originals())
    if not target.is_ours:  # a hand writes shape inference anew, for PyTorch
        originals = _used_by_tiling(operator, originals)
    for original in originals:
        if side.has_copy(original):
            continue
        if target.is_ours or (original.kind == "variable" and side.namesakes(original)):
            side.insist(original, "the host's")
        # Helpers, and the tiling for other chips, may be left behind if nothing calls them.
        path = original.place.path
        other_chip = any(f"arch{n}" in path.as_posix() for n in range(10, 100))
        other_chip &= not any(f in path.as_posix() for f in operator.definition.chip.folders)
        if original.name in target.names or (operator.tree.owns(path) and not other_chip):
            for function in (original, *original.members):
                if function.kind == "function":
                    check_arithmetic(function, operator, target)
    side.check_macros()
    return len(originals)


def _used_by_tiling(operator: Operator, originals: list[Declaration]) -> list[Declaration]:
    host = operator.host
    needed = {t.text for h in host.hooks for t in lex(h.links.get("Tiling", ""))}
    needed |= {name for d in host.closure.kept if host.enlists(d) for name in d.uses}
    used: set[Declaration] = set()
    while more := [d for d in originals if d not in used and d.provides & needed]:
        used.update(more)
        needed.update(*(declaration.uses for declaration in more))
    return [declaration for declaration in originals if declaration in used]


def check_structs(operator: Operator, target: Target) -> int:
    structs = operator.structs | operator.plain_structs
    read = {struct.name for struct in (*operator.kernel_structs, *operator.by_value.values())}
    for name, struct in structs.items():
        copies = [d for d in target.declarations.get(name, []) if d.kind == "type" and d.body >= 0]
        copies = [d for d in copies if "Fields" not in texts(d.head)]  # not the accessors
        if not copies and name in read:
            raise Difference(target.root, f"the tiling struct `{name}` is missing", struct.place)
        # One that the kernel declares for itself is held to that, with the rest of the kernel.
        if struct.declaration is None and name in operator.declared_by_kernel:
            copies = [copy for copy in copies if copy.scope == ("plain",)]
        elif struct.declaration:
            copies = [c for c in copies if c.scope == struct.declaration.scope] or copies
        for copy in copies if struct.members else ():
            _check_fields(struct, copy, target)
    return len(structs)


def _check_fields(struct: Struct, copy: Declaration, target: Target) -> None:
    described = fields(copy)
    if described is None:
        raise Difference(copy.place, f"`{struct.name}` is not a plain struct", struct.place)
    for index, member in enumerate(struct.members):
        was = f"{last_name(member.type)} {member.name}" + f"[{member.length}]" * bool(member.extent)
        if index == len(described):
            raise Difference(copy.place, f"`{struct.name}` lacks `{was}`", member.place)
        kind, name, extents, place = described[index]
        count = evaluate(lex("*".join(f"({e})" for e in extents)), target.constants)
        same = struct.declaration and "*".join(f"({e})" for e in extents) == member.extent
        now = f"{last_name(kind)} {name}" + f"[{member.length if same else count}]" * bool(extents)
        if now != was:
            what = f"field {index + 1} of `{struct.name}` differs: `{now}` was `{was}`"
            raise Difference(place, what, member.place)
    for extra in described[len(struct.members) :]:
        raise Difference(
            extra.place, f"`{struct.name}` has a new field, `{extra.name}`", struct.place
        )


def check_glue(operator: Operator, target: Target) -> None:
    """In a project of ours, the rest too must be what the migrator writes."""
    for name, data in project(operator).items():
        path = target.root / name.removeprefix(FOLDER + "/")
        is_free = name.startswith(f"{FOLDER}/direct/") or path.name == "torch_extension.cpp"
        if path.suffix not in target.suffixes or is_free:
            continue
        if path not in target.everything:
            raise Difference(path, "the file is missing")
        wanted, found = (_bare(source) for source in (Source(path, data), target.everything[path]))
        at = agreeing(wanted, found)
        if not at == len(wanted) == len(found):
            place = found[min(at, len(found) - 1)].place if found else path
            now, expected = (text_at(tokens, at) or "the end" for tokens in (found, wanted))
            raise Difference(place, f"`{now}` is not what the original gives here: `{expected}`")


def _bare(source: Source) -> list[Token]:
    """Without what a person may need to change: includes, and the cores that an entry runs on."""
    tokens = without_guards(source.tokens)
    dropped: set[int] = set()
    for index, token in enumerate(tokens if source.path.suffix == ".asc" else ()):
        if token.text in _CORE_QUALIFIERS:
            call = call_at(tokens, index)
            dropped.update(range(index, call.last + 1 if call else index + 1))
    return [token for index, token in enumerate(tokens) if index not in dropped]

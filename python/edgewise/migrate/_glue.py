"""Every change that the migrator makes inside a line of the operator's own code.

`--check` applies the same changes to both sides before it compares them, so this file is the
whole list of what may differ.
"""

from collections.abc import Iterable, Iterator, Sequence

from edgewise.migrate import _sdk
from edgewise.migrate._source import (
    Call,
    Edit,
    Refusal,
    Token,
    call_at,
    lex,
    outermost,
    spell,
    text_at,
)

KEY = "DIRECT_KEY"
_STATED_ELSEWHERE = {
    "REGISTER_TILING_DEFAULT": "each entry names its struct",
    "REGISTER_TILING_FOR_TILINGKEY": "each entry names its struct",
    "REGISTER_NONE_TILING": "each entry names its struct",
    "KERNEL_TASK_TYPE": "each entry states its cores",
    "KERNEL_TASK_TYPE_DEFAULT": "each entry states its cores",
}


def kernel_glue(tokens: Sequence[Token], default_struct: str) -> Iterator[Edit]:
    for index, token in enumerate(tokens):
        name = token.text
        if name == "TILING_KEY_VAR":
            yield Edit(token.start, token.end, KEY, f"`{name}` became `{KEY}`")
        elif name == "__tiling_data_ptr__":
            yield Edit(token.start, token.end, "__gm__", f"`{name}` became `__gm__`")
        elif name in _STATED_ELSEWHERE or _sdk.REGISTRY_MACRO.fullmatch(name):
            before = text_at(tokens, index - 1)
            if before in ("define", "undef", "ifdef", "ifndef"):
                yield _stand_in(token, before)
                continue
            call = call_at(tokens, index)
            last = call.last if call else index
            if name in _STATED_ELSEWHERE:
                alone = text_at(tokens, index - 1) in (";", "{", "}")
                last += alone and text_at(tokens, last + 1) == ";"
                why = f"removed `{name}`: {_STATED_ELSEWHERE[name]}"
                yield Edit(token.start, tokens[last].end, "", why)
            elif call:
                around = text_at(tokens, index - 1), text_at(tokens, last + 1)
                text = _plain(call, around, default_struct)
                yield Edit(token.start, tokens[last].end, text, f"`{name}` became plain C++")
            else:
                raise Refusal(token.place, "a registry macro has no direct form", name)


def _stand_in(name: Token, kind: str) -> Edit:
    """Kernels define these macros for their unit tests, in branches that no chip's build takes."""
    line = next(d for d in name.source.directives if d.start < name.start < d.end)
    text = {"ifdef": "#if 1", "ifndef": "#if 0"}.get(kind, "")
    return Edit(line.start, line.end, text, f"removed a stand-in for `{name.text}`")


def _plain(call: Call, around: tuple[str, str], default_struct: str) -> str:
    """What a registry macro means, given the tokens on either side of it."""
    arguments = [spell(argument) for argument in call.arguments]
    end = "" if around[1] == ";" else ";"  # the macros bring their own
    match call.name.text, arguments:
        case "TILING_KEY_IS" | "TILING_KEY_LIST", [_, *_]:
            keys = [text if text.replace("_", "").isalnum() else f"({text})" for text in arguments]
            test = " || ".join(f"{KEY} == {key}" for key in keys)
            return test if around == ("(", ")") else f"({test})"
        case "GET_TILING_DATA", [name, pointer]:
            return f"auto {name} = direct::Read<{default_struct}>({pointer}){end}"
        case "GET_TILING_DATA_WITH_STRUCT", [struct, name, pointer]:
            return f"auto {name} = direct::Read<{struct}>({pointer}){end}"
        case "GET_TILING_DATA_MEMBER", [struct, member, name, pointer]:
            read = f"direct::Read<decltype({struct}::{member})>"
            return f"auto {name} = {read}({pointer}, __builtin_offsetof({struct}, {member})){end}"
        case "GET_TILING_DATA_PTR_WITH_STRUCT", [struct, name, pointer]:
            return f"__gm__ {struct}* {name} = (__gm__ {struct}*){pointer}{end}"
    raise Refusal(call.name.place, "a registry macro has no direct form", call.name.text)


def host_glue(tokens: Sequence[Token]) -> Iterator[Edit]:
    for index, token in enumerate(tokens):
        name, before = token.text, text_at(tokens, index - 1)
        if name in _sdk.CONTEXTS or name in _sdk.CONTEXT_PARTS:
            why = "the registry's context became the plain one"
            bare = before not in ("::", "class", "struct", ".", "->") and name != "TilingData"
            if before == "::" and text_at(tokens, index - 2) == "gert":
                yield Edit(tokens[index - 2].start, token.end, f"direct::{name}", why)
            elif bare and text_at(tokens, index + 1) in ("*", "&"):
                yield Edit(token.start, token.end, f"direct::{name}", why)
        elif name.startswith("OP_") and _sdk.LOG_MACRO.fullmatch(name):
            yield Edit(token.start, token.end, "DIRECT" + name[2:], "`OP_` macros became `DIRECT_`")


def glued(tokens: Sequence[Token], edits: Iterable[Edit]) -> list[Token]:
    """The tokens of one file as they are after the edits. New ones point at what they replace."""
    result: list[Token] = []
    pending = outermost(edits)[::-1]
    skip_to = -1
    for token in tokens:
        while pending and pending[-1].start <= token.start:
            edit = pending.pop()
            result += [token._replace(text=new.text) for new in lex(edit.text)]
            skip_to = edit.end
        if token.start >= skip_to:
            result.append(token)
    return result

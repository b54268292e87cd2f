"""Writes the reference pages from the program itself: `python -m tests.reference`."""

import json

from rhizoctl.cli import invocation
from rhizoctl.commands import _tree
from rhizoctl.common import __version__
from tests.support.servers import CHECKOUT

MARK = "<!-- From here on, `python -m tests.reference` writes this page. -->"
OFFER = CHECKOUT / "rhizoctl/common/mcp_manifest.json"


def every_command(group=None, within=""):
    group = group or _tree.build()
    for name in group.list_commands(None):
        command = group.get_command(None, name)
        yield f"{within}{name}", command
        if hasattr(command, "commands"):
            yield from every_command(command, f"{within}{name} ")


def table(headings, rows):
    def line(cells):
        return "| " + " | ".join(" ".join(str(c).split()).replace("|", "\\|") for c in cells) + " |"

    return "\n".join([line(headings), "|---" * len(headings) + "|", *map(line, rows)])


def name_of(argument):
    """An argument's name as the usage line has it, unless that line shows several words for it."""
    shown = (argument.metavar or "").strip("[].")
    return shown if shown.isidentifier() else argument.name.upper()


def commands():
    flags = [
        (f"`{' '.join([', '.join(d), v or '']).strip()}`", h)
        for d, v, h in invocation.GLOBAL_FLAGS.values()
    ]
    yield f"## Global flags\n\n{table(('Flag', 'Meaning'), flags)}"
    for path, command in every_command():
        own = [param for param in command.params if param.expose_value and not param.hidden]
        arguments = [param for param in own if param.param_type_name == "argument"]
        usage = [
            a.metavar or (a.name.upper() if a.required else f"[{a.name.upper()}]")
            for a in arguments
        ]
        yield f"{'#' * (2 + path.count(' '))} `{' '.join([path, *usage])}`"
        yield command.help.strip()
        if hasattr(command, "commands") and not command.invoke_without_command:
            continue
        described = [
            (
                f"`{name_of(p) if p in arguments else ', '.join(p.opts + p.secondary_opts)}`",
                p.help,
            )
            for p in own
            if p.help
        ]
        if described:
            yield table(("Argument", "Meaning"), described)
        yield "\n".join(["```sh", *(line[2:] for line in command.epilog.splitlines()[2:]), "```"])


def type_of(schema):
    if "$ref" in schema:
        return schema["$ref"].rsplit("/", 1)[1]
    if "anyOf" in schema:
        return " or ".join(map(type_of, schema["anyOf"]))
    if "enum" in schema or "const" in schema:
        return " or ".join(f"`{value}`" for value in schema.get("enum") or [schema["const"]])
    if "items" in schema:
        return f"list of {type_of(schema['items'])}"
    if isinstance(values := schema.get("additionalProperties"), dict):
        return f"map to {type_of(values)}"
    return schema.get("type", "any")


def fields(properties, required=None):
    def kind(name, schema):
        if required is None:
            return type_of(schema)
        note = ", required" if name in required else ""
        default = f", default {json.dumps(schema['default'])}" if schema.get("default") else ""
        return type_of(schema).removesuffix(" or null") + note + default

    rows = [
        (f"`{name}`", kind(name, s), s.get("description", "")) for name, s in properties.items()
    ]
    return table(("Field", "Type", "Meaning"), rows)


def methods():
    from rhizod.app.control.lifetime import load_features
    from rhizod.base.rpc.registry import openrpc

    load_features()
    document = openrpc(__version__)
    for method in document["methods"]:
        yield f"## `{method['name']}`\n\n{method['description']}"
        params = {p["name"]: p["schema"] for p in method["params"] if p["name"] != "request_id"}
        if params:
            yield fields(params, [p["name"] for p in method["params"] if p["required"]])
        result = method["result"]["schema"]
        waits = "It may wait. " if method["x-waits"] else ""
        if "properties" in result:
            yield f"{waits}Returns:\n\n{fields(result['properties'])}"
        else:
            yield f"{waits}Returns {type_of(result)}."
    yield "## Types"
    for name, schema in sorted(document["components"]["schemas"].items()):
        yield f"### {name}"
        yield fields(schema["properties"]) if "properties" in schema else type_of(schema)


def settings():
    from rhizod.core.config.settings import DAEMON, HARMLESS, KEYS, TEAM, display, variables_of

    def scope(field):
        if TEAM in field.metadata:
            return "team"
        if HARMLESS in field.metadata:
            return "repository"
        return "daemon" if DAEMON in field.metadata else ""

    def default(key, field):
        shown = "" if field.default_factory else display(key, field.default)
        return shown and f"`{shown}`"

    rows = [
        (
            f"`{key}`",
            default(key, f),
            ", ".join(f"`{v}`" for v in variables_of(key)),
            scope(f),
            f.description,
        )
        for key, f in KEYS.items()
    ]
    yield table(("Key", "Default", "Variables", "Scope", "Meaning"), rows)


PAGES = {"commands.md": commands, "methods.md": methods, "configuration.md": settings}


def render(page):
    introduction = (CHECKOUT / "docs/reference" / page).read_text().partition(MARK)[0]
    return introduction + "\n\n".join([MARK, *PAGES[page]()]) + "\n"


def mcp_manifest():
    from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS

    from rhizod.app.control.lifetime import load_features
    from rhizod.app.mcp import tools

    def one_a_line(definitions):
        return "[\n" + ",\n".join(map(json.dumps, definitions)) + "\n]"

    load_features()
    parts = {
        "versions": json.dumps(HANDSHAKE_PROTOCOL_VERSIONS),
        "instructions": json.dumps(tools.INSTRUCTIONS),
        "core": one_a_line(tools.definitions(core=True)),
        "all": one_a_line(tools.definitions()),
    }
    return "{\n" + ",\n".join(f'"{name}": {text}' for name, text in parts.items()) + "\n}\n"


if __name__ == "__main__":
    OFFER.write_text(mcp_manifest())
    for page in PAGES:
        (CHECKOUT / "docs/reference" / page).write_text(render(page))

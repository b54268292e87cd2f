"""Reading the arguments of `setup()` in a setup.py, without running it."""

import ast
import warnings

from rhizod.app.init._toolchains.project import Table

MOST_NODES = 10_000


def arguments(text: str) -> Table:
    """Return the keyword arguments of `setup()`. What only running the file would tell is None."""
    try:
        with warnings.catch_warnings(action="ignore"):
            nodes = list(ast.walk(ast.parse(text)))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return {}
    variables = {
        target.id: node.value
        for node in nodes
        if isinstance(node, ast.Assign)
        for target in node.targets
        if isinstance(target, ast.Name)
    }
    budget = MOST_NODES

    def value(node: ast.expr | None, depth: int = 0) -> object:
        nonlocal budget
        if (budget := budget - 1) < 0 or depth > 10:
            return None
        match node:
            case ast.Constant():
                return node.value
            case ast.Name():
                return value(variables.get(node.id), depth + 1)
            case ast.List() | ast.Tuple():
                return [value(each, depth + 1) for each in node.elts]
            case ast.Dict():
                pairs = zip(node.keys, node.values, strict=True)
                return {str(value(k, depth + 1)): value(v, depth + 1) for k, v in pairs}
            case ast.Call(func=ast.Name(id="dict")):
                return {str(each.arg): value(each.value, depth + 1) for each in node.keywords}
            case ast.BinOp(op=ast.Add()):
                sides = value(node.left, depth + 1), value(node.right, depth + 1)
                return [item for side in sides if isinstance(side, list) for item in side]
        return None

    wanted = ("install_requires", "extras_require", "tests_require")
    keywords = (node for node in nodes if isinstance(node, ast.keyword))
    return {each.arg: value(each.value) for each in keywords if each.arg and each.arg in wanted}

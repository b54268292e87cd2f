"""What a GraphQL query costs, by the formula in GitHub's page on rate limits."""

from graphql import (
    FieldNode,
    FragmentDefinitionNode,
    FragmentSpreadNode,
    get_named_type,
    get_operation_ast,
    value_from_ast_untyped,
)


def cost(schema, document, variables):
    """Return a query's points, and the most nodes that it could return."""
    fragments = {d.name.value: d for d in document.definitions if type(d) is FragmentDefinitionNode}

    def connections(node, kind, parents):
        """Yield the requests and nodes of each connection, as if every page were full."""
        for each in node.selection_set.selections if node.selection_set else ():
            if not isinstance(each, FieldNode):
                part = fragments[each.name.value] if isinstance(each, FragmentSpreadNode) else each
                on = part.type_condition
                yield from connections(
                    part, schema.type_map[on.name.value] if on else kind, parents
                )
            elif not each.name.value.startswith("__"):
                inner, size = get_named_type(kind.fields[each.name.value].type), 1
                if inner.name.endswith("Connection"):
                    size = _page_size(each, variables)
                    yield parents, parents * size
                yield from connections(each, inner, parents * size)

    operation = get_operation_ast(document)
    found = list(connections(operation, schema.get_root_type(operation.operation), 1))
    requests, nodes = (sum(each[column] for each in found) for column in (0, 1))
    return max(1, (requests + 50) // 100), nodes


def _page_size(field, variables):
    bounds = (each.value for each in field.arguments or () if each.name.value in ("first", "last"))
    return next(filter(None, (value_from_ast_untyped(each, variables) for each in bounds)), 1)

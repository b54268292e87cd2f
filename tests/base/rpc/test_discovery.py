"""`rpc.discover`, from which the method reference is also written."""

import dataclasses
from collections import defaultdict
from enum import Enum
from typing import get_args, get_type_hints

import pytest
from pydantic import BaseModel, TypeAdapter, create_model
from typing_extensions import is_typeddict

from rhizod.app.control.lifetime import load_features
from rhizod.base.rpc import registry
from tests import reference


@pytest.fixture
def client_methods():
    load_features()
    return registry.METHODS["client"]


def collect_models(annotation, found):
    """Add to `found` every class in `annotation` that gets a named schema, at any depth."""
    parts = get_args(annotation)
    if isinstance(annotation, type) and annotation not in found:
        if issubclass(annotation, BaseModel):
            annotation.model_rebuild()  # resolves forward references
            parts = [field.annotation for field in annotation.model_fields.values()]
        elif dataclasses.is_dataclass(annotation) or is_typeddict(annotation):
            parts = get_type_hints(annotation).values()
        elif not issubclass(annotation, Enum):
            return
        found.add(annotation)
    for part in parts:
        collect_models(part, found)


def expanded(schema, definitions, enclosing=()):
    """Replace each reference in `schema` with its definition, stopping at recursion."""
    if isinstance(schema, list):
        return [expanded(each, definitions, enclosing) for each in schema]
    if not isinstance(schema, dict):
        return schema
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        if name in enclosing:
            return "recursive"
        schema = definitions[name] | {key: schema[key] for key in schema.keys() - {"$ref"}}
        enclosing = (*enclosing, name)
    return {key: expanded(value, definitions, enclosing) for key, value in schema.items()}


def schema_alone(annotation):
    """The expanded schema of one type, generated where no other method's models can interfere."""
    schema = TypeAdapter(annotation).json_schema()
    definitions = schema.pop("$defs", {})
    return expanded(schema, definitions)


def assert_schemas_match_models(document, methods):
    definitions = document["components"]["schemas"]
    assert [each["name"] for each in document["methods"]] == sorted(methods)
    for published in document["methods"]:
        method = methods[published["name"]]
        params = {each["name"]: each["schema"] for each in published["params"]}
        result = published["result"]["schema"]
        own_params = schema_alone(method.params)["properties"]
        assert expanded(params, definitions) == own_params, method.name
        assert expanded(result, definitions) == schema_alone(method.result), method.name


def test_required_parameters_come_first(rhizo):
    for method in rhizo.call("rpc.discover")["methods"]:
        required = [param["required"] for param in method["params"]]
        assert required == sorted(required, reverse=True), method["name"]


def test_each_method_is_published_with_its_own_models(rhizo, client_methods):
    assert_schemas_match_models(rhizo.call("rpc.discover"), client_methods)


def test_no_two_models_of_client_methods_share_a_name(client_methods):
    models, modules = set(), defaultdict(list)
    for method in client_methods.values():
        collect_models(method.params, models)
        collect_models(method.result, models)
    for model in models:
        modules[model.__name__].append(model.__module__)
    clashes = [f"{name}: {sorted(found)}" for name, found in modules.items() if len(found) > 1]
    assert not clashes, "Rename one model of each name:\n" + "\n".join(sorted(clashes))


def test_models_that_do_share_a_name_are_not_mixed_up(client_methods, monkeypatch):
    monkeypatch.setitem(registry.METHODS, "client", {})
    for name in ("first", "second"):
        model = create_model("Outcome", __module__=name, **{f"{name}_field": (int, ...)})

        async def handler(caller, params: registry.Params) -> list[model]: ...

        registry.method(name)(handler)

    assert_schemas_match_models(registry.openrpc("1"), registry.METHODS["client"])
    page = "\n\n".join(reference.methods())
    for name in ("first", "second"):
        type_name = page.partition(f"## `{name}`")[2].partition("list of ")[2].partition(".")[0]
        assert f"`{name}_field`" in page.partition(f"### {type_name}\n")[2].partition("###")[0]

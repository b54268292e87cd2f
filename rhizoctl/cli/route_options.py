"""What `route` and `enqueue --route` share: the flags that choose the rules and the evaluator."""

from collections.abc import Callable
from typing import Annotated, Any

from rhizoctl.cli import invocation
from rhizoctl.cli.declarations import Option, Parameter, parameters_of

# For each setting: its flags, what the value is called, and help.
FLAGS = {
    "routes_file": (
        ["--routes-file"],
        "FILE",
        "Use this routes file instead of those that Rhizo finds.",
    ),
    "service_url": (
        ["--service-url"],
        "URL",
        "The URL of a System 1 service, which classifies tasks.",
    ),
    "model": (["--model", "-m"], "NAME", "The model to ask the service for."),
    "api_key": (
        ["--api-key", "-k"],
        "KEY",
        "The service's API key. It is safer to set RHIZO_API_KEY.",
    ),
    "route_timeout": (["--route-timeout", "-t"], "SECONDS", "How long the service may take."),
}


def with_routing_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Add `FLAGS` to a command. The daemon gets them as settings that outrank all others."""

    def main(**values: Any) -> None:
        invocation.flags |= {key: value for key in FLAGS if (value := values.pop(key))}
        command(**values)

    main.__dict__["parameters"] = parameters_of(command) + [
        Parameter(key, Annotated[str | None, Option(*flags, metavar=metavar, help=text)], None)
        for key, (flags, metavar, text) in FLAGS.items()
    ]
    main.__name__, main.__doc__ = command.__name__, command.__doc__
    return main

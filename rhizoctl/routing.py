"""What `route` and `enqueue --route` share: the flags that choose the rules and the evaluator."""

from typing import Annotated, Any

import typer

from rhizoctl import invocation


def _setting(key: str, *flags: str, metavar: str, text: str) -> Any:
    """A flag that reaches the daemon as the setting `key`, and so outranks every other source."""

    def keep(value: Any) -> Any:
        if value is not None:
            invocation.flags[key] = value
        return value

    flag = f"--{key.replace('_', '-')}"
    return typer.Option(flag, *flags, metavar=metavar, help=text, callback=keep, is_eager=True)


RoutesFile = Annotated[
    str | None, _setting("routes_file", metavar="FILE", text="Route by this file, not those found.")
]
ServiceUrl = Annotated[
    str | None, _setting("service_url", metavar="URL", text="The System 1 service to ask.")
]
Model = Annotated[
    str | None, _setting("model", "-m", metavar="NAME", text="The model to ask the service for.")
]
ApiKey = Annotated[
    str | None, _setting("api_key", "-k", metavar="KEY", text="Its key. RHIZO_API_KEY is safer.")
]
Timeout = Annotated[
    float | None, _setting("route_timeout", "-t", metavar="SECONDS", text="The service's deadline.")
]

"""The settings of routing. They outrank the `service` section of any routes file."""

from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator

from rhizod.base.rpc.registry import Model
from rhizod.core.config.declarations import HARMLESS, SECONDS, SECRET, setting


def check_service_url(url: str) -> str:
    try:
        parts = urlsplit(url.strip())
        parts.port  # noqa: B018 - validates the port; its error may quote a password
    except ValueError:
        raise ValueError("has a bad host or port") from None
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.query or parts.fragment:
        raise ValueError("must be an http:// or https:// address, with no query")
    return parts.geturl().rstrip("/")


class RoutingKeys(Model):
    service_url: Annotated[str, AfterValidator(check_service_url)] | None = setting(
        None,
        "The URL of a System 1 service, which classifies tasks for routing. If unset, "
        "the local model is used.",
    )
    model: str | None = setting(None, "The model to ask the routing service for.")
    api_key: Annotated[str | None, SECRET] = setting(None, "The routing service's API key.")
    route_timeout: Annotated[float | None, HARMLESS, SECONDS] = setting(
        None,
        "Seconds that the routing service has for each answer. The default is 5.",
        gt=0,
        le=600,
    )
    route_model: str = setting(
        "Xenova/all-MiniLM-L6-v2",
        "The local model for routing: a name on Hugging Face, or a folder that begins "
        "with `/`, `~` or `.`.",
        min_length=1,
    )
    routes_file: str | None = setting(None, "A routes file to use instead of those that are found.")
    routes_local_file: str | None = setting(None, "A routes file that outranks all others.")
    global_routes_file: str | None = setting(
        None,
        "The routes file that all projects inherit. The default is routes.yaml in the "
        "config folder.",
    )

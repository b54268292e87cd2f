"""The methods that configure the gateway and report its status."""

from pathlib import Path

from pydantic import Field

from rhizod.base.edits import plan, writer
from rhizod.base.edits.kinds import Entry
from rhizod.base.rpc.errors import Refused
from rhizod.base.rpc.registry import Model, Params, method
from rhizod.core.agents.caller import Caller
from rhizod.core.config.cascade import USER
from rhizod.core.config.peers import Mode
from rhizod.core.config.settings import variables_of
from rhizod.core.daemon.runtime import Daemon
from rhizod.peers.transport.endpoints import Endpoint
from rhizod.peers.transport.gateway import HOST_KEY, Gateway
from rhizod.peers.transport.links import Links


class GatewayStatus(Model):
    mode: Mode
    listen: str | None = Field(description="Null unless it is listening.")
    advertise: str | None
    host_id: str | None
    key_store: str | None = Field(description="`keyring` or `file`, once there is a host key.")
    problem: str | None
    fix: str | None


@method("gateway.status")
async def status(caller: Caller, params: Params) -> GatewayStatus:
    """Whether this host can be paired with, where, and under which key."""
    await caller.daemon.service(Gateway).follow_settings()
    return _status(caller.daemon)


def _status(daemon: Daemon) -> GatewayStatus:
    gateway, local_host = daemon.service(Gateway), daemon.service(Links).local_host
    return GatewayStatus(
        mode=gateway.settings.gateway_mode if gateway.settings else "off",
        listen=str(gateway.listening) if gateway.listening else None,
        advertise=str(local_host.advertised) if local_host and local_host.advertised else None,
        host_id=local_host.identity.id if local_host else None,
        key_store=daemon.vault.place_of(HOST_KEY),
        problem=gateway.problem.message if gateway.problem else None,
        fix=gateway.problem.hint if gateway.problem else None,
    )


class ConfigureGatewayParams(Params):
    """What is left out stays as it is. An empty address goes back to the automatic one."""

    mode: Mode | None = None
    listen: str | None = Field(
        None, description="HOST:PORT. Port 0 picks a free one, and keeps it."
    )
    advertise: str | None = Field(None, description="The HOST:PORT that peers dial.")


@method("gateway.configure", ordered=True)
async def configure(caller: Caller, params: ConfigureGatewayParams) -> GatewayStatus:
    """Change the gateway now, and save that in the user's config. If it fails, nothing changes."""
    daemon, gateway = caller.daemon, caller.daemon.service(Gateway)
    given: dict[str, str] = params.model_dump(exclude={"request_id"}, exclude_none=True)
    for key in given.keys() & {"listen", "advertise"}:
        given[key] = given[key] and str(Endpoint.parse(given[key]))
    before = daemon.settings()
    wanted = before.model_copy(update={f"gateway_{k}": text or None for k, text in given.items()})
    try:
        await gateway.apply(wanted)
        if gateway.problem:
            raise gateway.problem
        if gateway.listening and given.get("listen", "").endswith(":0"):
            given["listen"] = str(gateway.listening)
        _save(daemon, caller.cascade.candidates()[USER], given)
    finally:
        await gateway.follow_settings()
    for key, text in given.items():
        if (getattr(gateway.settings, f"gateway_{key}") or "") != text:
            variable, *_ = variables_of(f"gateway.{key}")
            await caller.warn(f"Saved, but outranked: is {variable} in the daemon's environment?")
    return _status(daemon)


def _save(daemon: Daemon, file: Path, values: dict[str, str]) -> None:
    entries = [Entry(file, ("gateway", key), text) for key, text in values.items()]
    for change in plan.plan([e for e in entries if e.value], [e for e in entries if not e.value]):
        try:
            if change.problem:
                raise ValueError(change.problem)
            if change.is_needed:
                writer.write(change, writer.Backups(Path(daemon.home.data, "backups")))
        except (OSError, ValueError) as error:
            hint = "Correct that, or set the [gateway] keys there by hand."
            raise Refused("cannot_write", f"Cannot change {file}: {error}.", hint) from None

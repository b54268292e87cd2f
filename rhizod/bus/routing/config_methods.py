"""The methods behind `route init`, `route lint` and `route key`."""

from pathlib import Path

from pydantic import Field

from rhizoctl.common.files import write_atomically
from rhizod.base.rpc.errors import Invalid, Refused
from rhizod.base.rpc.registry import Model, Params, method
from rhizod.bus.routing import layers
from rhizod.bus.routing.chunks import Limits
from rhizod.bus.routing.endpoint import STORED_KEY, checked_key
from rhizod.bus.routing.evaluators import evaluator_for
from rhizod.bus.routing.routes import routes_for
from rhizod.bus.routing.service import ServiceEvaluator
from rhizod.core.agents.caller import Caller

STARTER = Path(__file__).with_name("starter.yaml")


class InitRoutesParams(Params):
    user: bool = Field(False, description="Write the global file, not this folder's.")
    force: bool = False


class RoutesFileWritten(Model):
    path: Path
    created: bool = Field(description="False if a file was there, and was left alone.")


@method("route.init")
async def init(caller: Caller, params: InitRoutesParams) -> RoutesFileWritten:
    """Write a starter routes file."""
    home, settings = caller.daemon.home, caller.settings
    if params.user:
        usual = Path(settings.global_routes_file or Path(home.config, "routes.yaml"))
        path = layers.first_of(layers.global_names(home, settings)) or usual
    elif caller.cwd:
        spellings = layers.folder_names(caller.cwd)
        path = (None if params.force else layers.first_of(spellings)) or spellings[0]
    else:
        raise Invalid("invalid_params", "The caller has no folder.", "Give `cwd` in `hello`.")
    try:
        mode = 0o600 if params.user else 0o644
        write_atomically(path, STARTER.read_text(), mode=mode, replace=params.force)
    except FileExistsError:
        return RoutesFileWritten(path=path, created=False)
    except OSError as error:
        hint = "Check the folder's permissions."
        raise Refused("cannot_write", f"Cannot write {path}: {error.strerror}.", hint) from None
    return RoutesFileWritten(path=path, created=True)


class LintRoutesParams(Params):
    check_service: bool = Field(False, description="Also reach the service, or load the model.")


class LintReport(Model):
    files: list[str] = Field(description="Lowest rank first.")
    questions: dict[str, str] = Field(description="Each one's type.")
    rules: list[str] = Field(description="In the order in which they are tried.")
    evaluator: str
    service: dict[str, str | float | None] | None
    limits: Limits
    warnings: list[str]


@method("route.lint", waits=True)
async def lint(caller: Caller, params: LintRoutesParams) -> LintReport:
    """Check the routes in force. The error `bad_routes` lists each mistake with file and line."""
    routes = await routes_for(caller)
    evaluator = await evaluator_for(caller, routes)
    warnings, service = [str(problem) for problem in routes.warnings], None
    if isinstance(evaluator, ServiceEvaluator):
        endpoint = evaluator.endpoint
        key = "[configured]" if endpoint.key else None
        service = {"model": endpoint.model, "api_key": key, "timeout_seconds": endpoint.timeout}
        if key and endpoint.url.startswith("http:") and not endpoint.is_on_this_host:
            warnings.append("the API key would cross the network unencrypted; use https")
    if params.check_service:
        warnings += await evaluator.check()
    return LintReport(
        files=[file.label for file in routes.files],
        questions={name: question.type for name, question in routes.questions.items()},
        rules=[rule.name for rule in routes.rules],
        evaluator=evaluator.name,
        service=service,
        limits=routes.limits.model_copy(update={"chunk_overlap": routes.limits.overlap}),
        warnings=warnings,
    )


class StoreKeyParams(Params):
    key: str | None = Field(None, max_length=4096, description="Without it, the key is forgotten.")


@method("route.key")
async def store_key(caller: Caller, params: StoreKeyParams) -> str | None:
    """Keep the service's API key. Returns where it is: `keyring`, `file` or nowhere."""
    vault = caller.daemon.vault
    if params.key is None:
        await vault.delete(STORED_KEY)
    else:
        await vault.put(STORED_KEY, checked_key(params.key))
    return vault.place_of(STORED_KEY)

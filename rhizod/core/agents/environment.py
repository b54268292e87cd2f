"""The environment variables of a caller, for programs that the daemon runs on its behalf."""

import psutil
import trio

from rhizod.base.rpc.errors import Refused
from rhizod.core.agents.caller import Caller


async def environment_of(caller: Caller) -> dict[str, str]:
    """Return a caller's whole environment.

    If `env` in `hello` has PATH, it is taken as complete. Otherwise it is laid over the environment
    of the calling process.
    """
    stated = caller.hello.env
    if "PATH" in stated:
        return dict(stated)
    if (pid := caller.connection.pid) and (found := await environment_of_process(pid)):
        return found | stated
    raise Refused(
        "no_environment",
        "This call runs a program in its caller's environment, and the daemon cannot read that.",
        "Give the whole environment, with PATH, as `env` in `hello`.",
    )


async def environment_of_process(pid: int) -> dict[str, str]:
    """Return a process's environment, or an empty one if it cannot be read."""
    try:
        return await trio.to_thread.run_sync(psutil.Process(pid).environ)
    except psutil.Error:
        return {}

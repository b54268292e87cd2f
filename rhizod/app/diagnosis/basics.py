"""Checks of what every command needs: the settings, the secret and access to the project."""

import stat

from rhizoctl.common.findings import Check, Finding
from rhizod.app.diagnosis.store import STORE
from rhizod.base.rpc.errors import RhizoError, Unavailable
from rhizod.core.agents.caller import Caller
from rhizod.core.daemon.projects import Projects
from rhizod.core.store.sealer import secret_path

CONFIG, SECRET = Check("config"), Check("secret")
SHORTEST_SECRET = 16


def finding_for_error(caller: Caller, error: RhizoError) -> Finding:
    """Turn an error that would stop every command into a finding with a fix."""
    said, show = (error.message, error.hint), ("rhizoctl", "config", "show")
    match error.code:
        case "untrusted_config":
            return CONFIG.failure("config_untrusted", *said, "rhizoctl", "config", "trust")
        case "folder_gone" | "folder_unreadable" | "folder_hangs":
            return CONFIG.failure(error.code, *said, "ls", "-ld", caller.cwd or ".")
        case "bad_secret":
            path = secret_path(caller.daemon.home, caller.settings)
            return SECRET.failure("secret_unreadable", *said, "ls", "-l", path)
        case "secret_missing":
            path = secret_path(caller.daemon.home, caller.settings)
            return SECRET.failure("secret_missing", *said, "cp", "-p", "BACKUP", path)
        case "wrong_secret":
            path = secret_path(caller.daemon.home, caller.settings)
            source = "OTHER_HOST:.config/rhizo/secret"
            return SECRET.failure("secret_mismatch", *said, "scp", "-p", source, path)
        case "store_denied":
            return STORE.failure("store_denied", *said, *show)
        case "store_is_cluster":
            return STORE.failure("store_is_cluster", *said, "export", "RHIZO_CLUSTER=true")
        case "store_full":
            return STORE.failure("store_full", *said, *show)
    if isinstance(error, Unavailable):
        return STORE.failure("store_unreachable", *said, *show)
    return CONFIG.failure("config_invalid", *said, "rhizoctl", "config", "path")


def check_config(caller: Caller) -> Finding:
    if problem := caller.config.refusal or caller.folder_context.unread:
        return finding_for_error(caller, problem)
    files = ", ".join(map(str, caller.config.files)) or "the defaults"
    return CONFIG.ok(f"Project '{caller.project_name}', with {files}.")


def check_secret(caller: Caller) -> Finding:
    settings, path = caller.settings, secret_path(caller.daemon.home, caller.settings)
    secret = caller.daemon.service(Projects).secret(settings)
    if not settings.secret and (mode := stat.S_IMODE(path.stat().st_mode)) & 0o077:
        message = f"{path} has the mode {mode:o}, and whoever reads it can act as any agent."
        return SECRET.failure("secret_exposed", message, "Make it private.", "chmod", "600", path)
    if len(secret) < SHORTEST_SECRET:
        message = f"It has fewer than {SHORTEST_SECRET} characters, and could be guessed."
        fix = "Put a random one on every host, with a new prefix. Read waiting mail first."
        return SECRET.warning("secret_weak", message, fix, "openssl", "rand", "-hex", "32")
    return SECRET.ok("It is given as a setting." if settings.secret else f"{path} is private.")

"""Each harness as a user has it: configured for the scripted model, and started in a terminal."""

import json
import os
import secrets
import time
from contextlib import ExitStack, suppress

import psutil
import tomlkit

from tests.real import programs
from tests.real.dialects import Call
from tests.real.model import Fail, Model
from tests.real.waiting import until
from tests.real.window import Window, WindowThatDropsEnter
from tests.support.servers import free_port

KEY = "sk-made-up-for-the-scripted-model"
LOOK_AROUND = {"description": "Look", "prompt": "Look around"}


class Harness:
    """One installed harness in `host`'s throwaway home, with a model of its own."""

    name: str
    """Its key in `programs.PACKAGES`."""
    command: tuple[str, ...]
    ready: str
    """What its screen shows once it takes a prompt."""
    dialogs: dict[str, tuple[str, ...]] = {}
    """What it may ask at the start, and the keys with which a user answers."""
    stops_tools = True
    """Urgent mail stops a running command."""
    drops_enter = False
    """It may ignore the Enter that submits a prompt."""
    permission_dialog: str
    """What its screen shows when it asks for permission."""

    def __init__(self, host):
        self.host = host
        self.model = Model()
        self.windows = []
        self._cleanup = ExitStack()
        self._cleanup.enter_context(self.model)
        self._cleanup.callback(self.end_processes)
        self._mark = secrets.token_hex(8)
        path = os.pathsep.join([*map(str, programs.search_path(self.name)), host.env["PATH"]])
        self.env = {"PATH": path, "SHELL": "/bin/bash", "TEST_HARNESS": self._mark}
        self.env["RHIZO_HOOK_TIMEOUT"] = "20"  # or a busy machine could let an edit through
        self.env |= self.configure()
        host.shell("git init -q")

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for window in self.windows:  # pytest shows this when a test has failed
            print(f"--- {self.name}\n{window.screen.strip()}")
        if self.windows:
            print(self.host("doctor", code=None).out)
        self._cleanup.close()

    def configure(self):
        """Write its settings, and return its variables."""
        raise NotImplementedError

    def open(self, *flags):
        """Start it in a new window, and wait until it takes a prompt."""
        start = (self.host, [*self.command, *flags], self.env)
        window = WindowThatDropsEnter(*start, self.model) if self.drops_enter else Window(*start)
        self.windows.append(window)
        # Beside other windows on two cores, OpenCode can take most of a minute to start.
        until(lambda: self._is_ready(window), f"{self.name} to take a prompt", timeout=180)
        return window

    def _is_ready(self, window):
        screen = window.screen
        if not (question := next((text for text in self.dialogs if text in screen), None)):
            return self.ready in screen
        window.press(*self.dialogs[question])
        again = time.monotonic() + 3  # keys are dropped while a dialog is new
        until(lambda: question not in window.screen or time.monotonic() > again)
        return False

    def run(self, *command, **options):
        """Run a command with this harness on PATH, such as `rhizoctl setup`."""
        return self.host.spawn(*command, env=self.env).finish(**options)

    def install(self):
        """Set Rhizo up for it, as a user does."""
        self.run("rhizoctl", "setup", "--yes", "--agents", self.name.rstrip("12"))
        return self

    def shell(self, script):
        """The step that runs a shell command."""
        return Call("bash", {"command": script, "description": "Run"})

    def write(self, path, text):
        """The step that creates a file, at a path within the project."""
        raise NotImplementedError

    def reads(self, path):
        """The steps that show a file with tools other than a shell."""
        return []

    def tool(self, name, /, **arguments):
        """The step that calls one of Rhizo's tools."""
        return Call(f"mcp__rhizo__{name}", arguments)

    def subagent(self):
        """The step that starts a subagent, if it has them."""
        return

    def fetches(self, url):
        """The steps that fetch a page with tools that run on this machine, but not in a shell."""
        return []

    def grant_nothing(self):
        """Take out the permissions that its settings have for the sake of other tests."""

    def record_trust(self, folder):
        """If it asks for trust, store that its user trusts only `folder`, or else no folder."""

    def ask_before_commands(self):
        """Have `guarded_shell` raise a dialog. Returns the flags that this takes."""
        return ()

    def guarded_shell(self, script):
        return self.shell(script)

    def question(self, text, *labels):
        """The step that puts a question to the user, in a dialog."""
        return Call("question", {"questions": [_question(text, labels)]})

    def quota_error(self, seconds):
        """An error that it does not try again, for a limit that lifts after that long."""
        return Fail(402, "insufficient_quota", {"retry-after": seconds})

    def escape(self, window):
        window.press("Escape")

    def long_command(self):
        return LongCommand(self)

    def save(self, path, settings):
        file = self.host.folder / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text((tomlkit if file.suffix == ".toml" else json).dumps(settings))

    def amend(self, path, **settings):
        self.save(path, json.loads((self.host.folder / path).read_text()) | settings)

    def end_processes(self):
        """Harnesses leave services behind. Those that this one started carry its mark."""
        for process in psutil.process_iter(["environ", "cmdline"]):
            is_ours = (process.info["environ"] or {}).get("TEST_HARNESS") == self._mark
            if is_ours and "rhizod" not in (process.info["cmdline"] or ()):
                with suppress(psutil.NoSuchProcess):
                    process.kill()


def _question(text, labels):
    options = [{"label": label, "description": f"Use {label}"} for label in labels]
    return {"question": text, "header": "Choice", "options": options}


class LongCommand:
    """`step` keeps a tool running until `release`."""

    def __init__(self, harness):
        name = f"held-{secrets.token_hex(4)}"
        self._started, self._released = (harness.host.cwd / f"{name}.{end}" for end in "ab")
        self.script = f"touch {name}.a; until [ -e {name}.b ]; do sleep 0.05; done"
        self.step = harness.shell(self.script)

    def await_start(self):
        until(self._started.exists, "the command to start")

    def release(self):
        self._released.touch()


class Claude(Harness):
    name = "claude"
    command = ("claude",)
    stops_tools = False
    ready = "for shortcuts"
    permission_dialog = "Do you want to proceed?"

    def configure(self):
        state = {
            "hasCompletedOnboarding": True,
            "hasSeenAutoDefaultNudge": True,
            "customApiKeyResponses": {"approved": [KEY[-20:]]},
            "projects": {str(self.host.cwd): {"hasTrustDialogAccepted": True}},
        }
        self.save(".claude.json", state)
        permissions = {"allow": ["Bash", "Edit", "Write"], "defaultMode": "default"}
        self.save(".claude/settings.json", {"permissions": permissions})
        return {
            "ANTHROPIC_BASE_URL": self.model.url,
            "ANTHROPIC_API_KEY": KEY,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_AUTOUPDATER": "1",
            "XDG_RUNTIME_DIR": str(self.host.folder),  # else its sockets join the user's in /tmp
        }

    def shell(self, script):
        return Call("Bash", {"command": script})

    def subagent(self):
        return Call("Agent", LOOK_AROUND | {"subagent_type": "general-purpose"})

    def grant_nothing(self):
        self.save(".claude/settings.json", {})

    def record_trust(self, folder):
        trusted = {str(folder): {"hasTrustDialogAccepted": True}} if folder else {}
        self.amend(".claude.json", projects=trusted)

    def ask_before_commands(self):
        self.amend(".claude/settings.json", permissions={"defaultMode": "default"})
        return ()

    def question(self, text, *labels):
        return Call(
            "AskUserQuestion", {"questions": [_question(text, labels) | {"multiSelect": False}]}
        )

    def quota_error(self, seconds):
        return Fail(headers={"retry-after": 3600})

    def write(self, path, text):
        return Call("Write", {"file_path": str(self.host.cwd / path), "content": text})

    def reads(self, path):
        search = {"pattern": ".", "path": path, "output_mode": "content"}
        return [Call("Read", {"file_path": path}), Call("Grep", search)]


class Codex(Harness):
    name = "codex"
    command = ("codex",)
    ready = "GPT-5.5 default"  # its prompt shows sooner, while it is still starting
    dialogs = {"› 1. Review hooks": ("2",), "› 2. Trust all": ("Enter",)}  # noqa: RUF001
    drops_enter = True
    permission_dialog = "Yes, proceed"

    def configure(self):
        provider = {"name": "Scripted", "base_url": f"{self.model.url}/v1", "env_key": "MODEL_KEY"}
        settings = {
            "model": "gpt-5.5",
            "model_provider": "scripted",
            "notice": {"model_migrations": {"gpt-5.5": "gpt-6-sol"}},
            "check_for_update_on_startup": False,
            "model_providers": {"scripted": provider | {"wire_api": "responses"}},
            "projects": {str(self.host.cwd): {"trust_level": "trusted"}},
            "features": {"plugins": False, "apps": False, "daemon_updates": False},
            "analytics": {"enabled": False},
            "feedback": {"enabled": False},
        }
        self.save(".codex/config.toml", settings)
        return {"MODEL_KEY": KEY}

    def shell(self, script):
        return Call("exec_command", {"cmd": script, "yield_time_ms": 30_000})

    def subagent(self):
        arguments = {"message": LOOK_AROUND["prompt"], "fork_context": True}
        return Call("spawn_agent", arguments, "multi_agent_v1")

    def record_trust(self, folder):
        file = self.host.folder / ".codex/config.toml"
        settings = tomlkit.loads(file.read_text())
        settings["projects"] = {str(folder): {"trust_level": "trusted"}} if folder else {}
        file.write_text(tomlkit.dumps(settings))

    def ask_before_commands(self):
        return ("-a", "on-request", "-s", "read-only")

    def guarded_shell(self, script):
        escalation = {"sandbox_permissions": "require_escalated", "justification": "It writes"}
        return Call("exec_command", self.shell(script).input | escalation)

    def question(self, text, *labels):
        return Call("request_user_input", {"questions": [_question(text, labels) | {"id": "q"}]})

    def quota_error(self, seconds):
        window = {
            "used-percent": 100,
            "window-minutes": 300,
            "reset-at": int(time.time()) + seconds,
        }
        headers = {f"x-codex-primary-{name}": value for name, value in window.items()}
        return Fail(429, "usage_limit_reached", headers)

    def escape(self, window):
        window.await_screen("esc to interrupt")  # the window lags behind its server
        window.press("Escape")

    def write(self, path, text):
        return Call("apply_patch", f"*** Begin Patch\n*** Add File: {path}\n+{text}\n*** End Patch")

    def tool(self, name, /, **arguments):
        return Call(name, arguments, "mcp__rhizo")


class OpenCode1(Harness):
    name = "opencode1"
    command = ("opencode",)
    ready = "· m scripted"
    permission_dialog = "Allow once"

    def configure(self):
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{self.model.url}/v1", "apiKey": KEY},
            "models": {"m": {}},
        }
        settings = {
            "model": "scripted/m",
            "enabled_providers": ["scripted"],
            "share": "disabled",
            "provider": {"scripted": provider},
        }
        self.save(".config/opencode/opencode.json", settings)
        # Else it keeps trying to install this, under a lock that outlasts a closed window by 60 s.
        installed = {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}
        self.save(".config/opencode/package-lock.json", {"packages": installed})
        (self.host.folder / ".config/opencode/node_modules").mkdir(exist_ok=True)
        extras = ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")
        return {f"OPENCODE_DISABLE_{extra}": "1" for extra in extras} | {
            "npm_config_offline": "true"  # or it spends a minute on a package that it never needs
        }

    def subagent(self):
        return Call("task", LOOK_AROUND | {"subagent_type": "general"})

    def ask_before_commands(self):
        self.amend(".config/opencode/opencode.json", permission={"bash": "ask"})
        return ()

    def escape(self, window):
        window.await_screen("esc interrupt")  # the window lags behind its server
        window.press("Escape")
        window.await_screen("again to interrupt")
        window.press("Escape")

    def write(self, path, text):
        return Call("write", {"filePath": path, "content": text})

    def tool(self, name, /, **arguments):
        return Call(f"rhizo_{name}", arguments)


class OpenCode2(OpenCode1):
    name = "opencode2"

    def configure(self):
        # By default the service of every home listens on one port, so tests would collide.
        self.save(".config/opencode/service.json", {"port": free_port()})
        return super().configure()

    def shell(self, script):
        return Call("shell", {"command": script})

    def fetches(self, url):
        by_script = Call("execute", {"code": f"await fetch({url!r})"})
        return [Call("webfetch", {"url": url, "format": "text", "timeout": 1}), by_script]

    def subagent(self):
        return Call("subagent", LOOK_AROUND | {"agent": "general"})

    def write(self, path, text):
        return Call("write", {"path": path, "content": text})

    def reads(self, path):
        return [Call("read", {"path": path})]

    def tool(self, name, /, **arguments):
        return Call(
            "execute", {"code": f"return await tools.rhizo.{name}({json.dumps(arguments)})"}
        )


class Pi(Harness):
    name = "pi"
    command = ("pi",)
    ready = "%/128k"

    def configure(self):
        provider = {"baseUrl": f"{self.model.url}/v1", "api": "openai-completions", "apiKey": KEY}
        models = {"providers": {"scripted": provider | {"models": [{"id": "m"}]}}}
        self.save(".pi/agent/models.json", models)
        self.save(".pi/agent/settings.json", {"defaultProvider": "scripted", "defaultModel": "m"})
        return {"PI_OFFLINE": "1", "PI_SKIP_VERSION_CHECK": "1", "PI_TELEMETRY": "0"}

    def write(self, path, text):
        return Call("write", {"path": path, "content": text})

    def reads(self, path):
        return [Call("read", {"path": path})]


class Gemini(Harness):
    name = "gemini"
    command = ("gemini", "--model", "gemini-2.5-flash", "--yolo")
    ready = "Type your message"
    drops_enter = True

    def configure(self):
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "privacy": {"usageStatisticsEnabled": False},
        }
        self.save(".gemini/settings.json", settings)
        return {
            "GEMINI_API_KEY": KEY,
            "GOOGLE_GEMINI_BASE_URL": self.model.url,
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
        }

    def shell(self, script):
        return Call("run_shell_command", {"command": script})

    def write(self, path, text):
        return Call("write_file", {"file_path": path, "content": text})

    def tool(self, name, /, **arguments):
        return Call(f"mcp_rhizo_{name}", arguments)


class Copilot(Harness):
    name = "copilot"
    command = ("copilot", "--no-auto-update", "--allow-all-tools")
    ready = "/ commands"

    def configure(self):
        self.save(".copilot/config.json", {"trustedFolders": [str(self.host.cwd)]})
        return {
            "COPILOT_OFFLINE": "true",
            "COPILOT_PROVIDER_BASE_URL": f"{self.model.url}/v1",
            "COPILOT_PROVIDER_API_KEY": KEY,
            "COPILOT_MODEL": "m",
        }

    def write(self, path, text):
        return Call("create", {"path": str(self.host.cwd / path), "file_text": text})

    def tool(self, name, /, **arguments):
        return Call(f"rhizo-{name}", arguments)


class Hermes(Harness):
    name = "hermes"
    command = ("hermes", "--accept-hooks")
    ready = "Welcome to Hermes"

    def configure(self):
        model = {"provider": "custom", "default": "m", "context_length": 128_000}
        model |= {"base_url": f"{self.model.url}/v1", "api_key": KEY}
        self.save(".hermes/config.yaml", {"model": model, "security": {"tirith_enabled": False}})
        return {}

    def shell(self, script):
        return Call("terminal", {"command": script})

    def write(self, path, text):
        return Call("write_file", {"path": path, "content": text})


WAKEABLE = {kind.name: kind for kind in (Claude, Codex, OpenCode1, OpenCode2, Pi)}
HOOKED = {kind.name: kind for kind in (Gemini, Copilot, Hermes)}
BY_NAME = WAKEABLE | HOOKED

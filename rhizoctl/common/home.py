"""Where one user's Rhizo lives on disk. The daemon and every client must agree on it."""

# os.path, because the hook imports this on every tool call and pathlib would slow it.
import os
import stat
import zlib

# sun_path holds 104 bytes on macOS and 108 on Linux, and a file name must still fit.
_LONGEST_SOCKET_FOLDER = 88


class Home:
    """The folders of one daemon: under `RHIZO_HOME`, or else under the user's home."""

    def __init__(self, root: str | None = None) -> None:
        root = root or os.environ.get("RHIZO_HOME")
        self.root = os.path.realpath(os.path.expanduser(root)) if root else None
        if self.root:
            self.config = self.root
            self.data = os.path.join(self.root, "data")
        else:
            configs = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
            self.config = os.path.join(configs, "rhizo")
            # No XDG variable moves this, or a service and a shell could run two daemons.
            self.data = os.path.realpath(os.path.expanduser("~/.local/share/rhizo"))
        self.tag = f"{zlib.crc32(os.fsencode(self.data)):08x}"
        self.run = os.path.join(self.data, "run")
        if len(os.fsencode(self.run)) > _LONGEST_SOCKET_FOLDER:
            self.run = f"/tmp/rhizo-{os.getuid()}-{self.tag}"
        self.socket = os.path.join(self.run, "rhizod.sock")
        self.lock = os.path.join(self.data, "rhizod.lock")
        self.log = os.path.join(self.data, "rhizod.log")

    def prepare(self) -> None:
        """Create the private folders, and refuse any that another user could tamper with."""
        for folder in (self.data, self.run):
            os.makedirs(folder, mode=0o700, exist_ok=True)
            found = os.lstat(folder)
            if found.st_uid != os.getuid() or not stat.S_ISDIR(found.st_mode):
                raise PermissionError(f"{folder} is not a folder of yours; remove it")
            if found.st_mode & 0o077:
                os.chmod(folder, 0o700)

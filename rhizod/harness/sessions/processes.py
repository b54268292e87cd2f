"""The processes in which one session runs, as when `claude -p --continue` joins an open window."""

from rhizod.base.rpc.registry import Model
from rhizod.core.agents.process import Process


class Member(Model):
    """One of the processes in which a session runs."""

    process: Process
    scripted: bool = False
    """The process answers one prompt for a script, and has no window."""
    guest: bool = False
    """The process, such as a shared service, stands in until the session's own process reports.

    This has nothing to do with a guest host.
    """


class Processes:
    def __init__(self, members: list[Member]) -> None:
        self.members = list(members)
        """In the order of arrival, but with every window ahead of every scripted run."""
        self._speaker: Process | None = None

    def __contains__(self, process: Process | None) -> bool:
        return self.find(process) is not None

    def find(self, process: Process | None) -> Member | None:
        return next((each for each in self.members if each.process == process), None)

    @property
    def owner(self) -> Process | None:
        """The process that stands for the session: its oldest window, if it has any."""
        return self.members[0].process if self.members else None

    @property
    def speaker(self) -> Process | None:
        """The process whose turn is running, or ran last."""
        return self._speaker if self._speaker in self else self.owner

    @property
    def are_scripted(self) -> bool:
        return bool(self.members) and self.members[0].scripted

    def is_visitor(self, process: Process | None) -> bool:
        """Whether `process` is a scripted run beside the owner.

        Such a visitor's turns do not count as the session's, and it gets none of the session's
        mail.
        """
        return any(each.scripted and each.process == process for each in self.members[1:])

    def has_live_other(self, process: Process | None) -> bool:
        """Whether any member other than `process` is still running."""
        return any(each.process != process and each.process.is_alive for each in self.members)

    def spoke(self, process: Process | None) -> None:
        """Record that the current turn runs in `process`."""
        if process in self:
            self._speaker = process

    def add(self, new: Member) -> list[Process]:
        """Add a member, and return the guest processes that it displaces."""
        if known := self.find(new.process):
            known.guest &= new.guest
        else:
            self.members = sorted([*self.members, new], key=lambda each: each.scripted)
        displaced = [] if new.guest else [each.process for each in self.members if each.guest]
        self.remove(*displaced)
        return displaced

    def remove(self, *processes: Process) -> None:
        self.members = [each for each in self.members if each.process not in processes]

"""The processes in which one session runs, as when `claude -p --continue` joins an open window."""

from rhizod.base.rpc.registry import Model
from rhizod.core.agents.process import Process


class Member(Model):
    process: Process
    scripted: bool = False
    """It answers one prompt for a script."""
    guest: bool = False
    """It stands in until the session's own process reports, as a shared service does."""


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
        """The one that stands for the session: its oldest window, if it has any."""
        return self.members[0].process if self.members else None

    @property
    def speaker(self) -> Process | None:
        """The one whose turn is running, or ran last."""
        return self._speaker if self._speaker in self else self.owner

    @property
    def are_scripted(self) -> bool:
        return bool(self.members) and self.members[0].scripted

    def is_visitor(self, process: Process | None) -> bool:
        """A scripted run beside the owner. Neither the session's turns nor its mail are its own."""
        return any(each.scripted and each.process == process for each in self.members[1:])

    def outlive(self, process: Process | None) -> bool:
        """Whether any other is still running."""
        return any(each.process != process and each.process.is_alive for each in self.members)

    def spoke(self, process: Process | None) -> None:
        if process in self:
            self._speaker = process

    def add(self, new: Member) -> list[Process]:
        """Returns the guests whose place it took."""
        if known := self.find(new.process):
            known.guest &= new.guest
        else:
            self.members = sorted([*self.members, new], key=lambda each: each.scripted)
        displaced = [] if new.guest else [each.process for each in self.members if each.guest]
        self.remove(*displaced)
        return displaced

    def remove(self, *processes: Process) -> None:
        self.members = [each for each in self.members if each.process not in processes]

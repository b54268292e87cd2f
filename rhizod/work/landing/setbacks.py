"""What a landing's author, or its task's next holder, is told when the landing does not land."""

from dataclasses import dataclass

from rhizod.bus.mail.message import SYSTEM, Message
from rhizod.core.agents.roster import Agent
from rhizod.core.agents.wording import Wording
from rhizod.core.daemon.runtime import Daemon
from rhizod.work.landing.records import StoredLanding
from rhizod.work.landing.runs import GateRuns


@dataclass(frozen=True)
class Notice:
    """A message about a landing, without its recipient."""

    subject: str
    body: str
    kind: str = "landing"
    """The message's type."""
    sender: str = SYSTEM

    def to(self, recipient: Agent, message_id: str) -> Message:
        project = recipient.project
        body = self.body[: project.settings.max_body_bytes // 4]  # no character takes more bytes
        fields = {"sender": self.sender, "to": recipient.name, "type": self.kind}
        return Message.write(project, id=message_id, subject=self.subject, body=body, **fields)


def setback_of(daemon: Daemon, landing: StoredLanding, say: Wording) -> Notice | None:
    """Return None for a landing that is open, has landed, or was withdrawn by its author."""
    if landing.was_closed:
        return Notice(f"The pull request of {landing.id} was closed", landing.detail)
    if landing.feedback:
        kind = "review-feedback" if landing.state == "rejected" else "landing"
        files = ["The files in conflict:", *landing.files] if landing.files else []
        body = "\n".join([landing.detail, *files])
        return Notice(f"{landing.id} came back from its pull request", body, kind)
    match landing.state:
        case "rejected":
            subject, reviewer = f"{landing.id} was rejected", landing.decided_by or SYSTEM
            return Notice(subject, landing.detail, "review-feedback", reviewer)
        case "cancelled" if landing.decided_by != landing.agent:
            return Notice(f"{landing.id} was cancelled", f"'{landing.decided_by}' withdrew it.")
        case "conflict":
            body = "\n".join([f"Nothing was moved. {landing.detail}", *landing.files])
            return Notice(f"{landing.id} conflicts with {landing.branch}", body)
        case "failed":
            advice = "Nothing was moved. Fix this, commit, and land again."
            if landing.merged not in (None, landing.commit):
                advice += f" It was checked merged with {landing.branch}, which has moved on."
            if daemon.service(GateRuns).of_landing(landing):
                advice += say(f" `rhizoctl land log {landing.id}` has the full output.")
            return Notice(f"{landing.id} failed", f"{advice}\n{landing.detail}")
    return None

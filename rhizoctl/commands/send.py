from typing import Annotated

from rhizoctl.cli.arguments import Body, Force, Subject, fill, required, text_from, words
from rhizoctl.cli.declarations import Option
from rhizoctl.cli.send_options import SendOptions, with_send_options


@with_send_options
def main(
    options: SendOptions,
    given: Annotated[list[str] | None, words("[TO SUBJECT BODY]")] = None,
    to: Annotated[str | None, Option(help="[PROJECT/]NAME[@HOST], or * for all.")] = None,
    subject: Subject = None,
    body: Body = None,
    force: Force = False,
) -> None:
    """Send a message to one agent.

    Example:
      rhizoctl send --to worker-1 --subject "Run tests" --body "pytest tests/auth"
      git diff | rhizoctl send --to reviewer --subject "Please review" --body -
    """
    to, subject, body = fill(given, to=to, subject=subject, body=body)
    to, subject = required(to, "--to"), required(subject, "--subject")
    if to.lower().removeprefix("@") in ("*", "all"):
        options.send("mail.broadcast", subject=subject, body=text_from(body))
    else:
        method = "mail.reply" if to.startswith(("reply:", "scatter:")) else "mail.send"
        options.send(method, to=to, subject=subject, body=text_from(body), force=force)

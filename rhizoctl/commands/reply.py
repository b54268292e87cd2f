from typing import Annotated

from rhizoctl.cli.arguments import Body, Force, Subject, fill, text_from, words
from rhizoctl.cli.declarations import Option
from rhizoctl.cli.send_options import SendOptions, with_send_options


@with_send_options
def main(
    options: SendOptions,
    given: Annotated[list[str] | None, words("[[TO SUBJECT] BODY]")] = None,
    to: Annotated[
        str | None,
        Option(help="The recipient. You need it only if --reply-to names no known message."),
    ] = None,
    subject: Subject = None,
    body: Body = None,
    force: Force = False,
) -> None:
    """Answer a message, a request or a scatter.

    Example:
      rhizoctl reply --reply-to msg_5c0f3a91d27be468 --body "Tests pass" --listen
    """
    if given and body is None:
        *given, body = given
    to, subject = fill(given, to=to, subject=subject)
    options.send("mail.reply", to=to, subject=subject, body=text_from(body), force=force)

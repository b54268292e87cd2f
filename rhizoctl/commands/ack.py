from rhizoctl import output
from rhizoctl.invocation import call


def main(message_id: str) -> None:
    """Say that you have finished with a message.

    Example:
      rhizoctl ack msg_5c0f3a91d27be468
    """
    output.result(call("mail.ack", id=message_id), f"ACK: {message_id}")

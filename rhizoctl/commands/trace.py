from rhizoctl.cli import output
from rhizoctl.cli.invocation import call
from rhizoctl.common.text import one_line

TIMES = ("queued", "delivered", "settled", "acked")


def main(message_id: str) -> None:
    """Show what became of a message: queued, delivered, settled, expired or rejected.

    Example:
      rhizoctl trace msg_5c0f3a91d27be468
    """
    trace = call("mail.trace", id=message_id)
    lines = [f"{trace['id']}: {trace['state']}"]
    if trace["from"]:
        lines.append(f"{trace['type']} from {trace['from']}: {one_line(trace['subject'])}")
    for copy in trace["recipients"]:
        lines.append(f"to {copy['agent']}: {copy['state']} (attempts: {copy['attempt']})")
        lines += [f"  {copy[f'{step}_at']}  {step}" for step in TIMES if copy[f"{step}_at"]]
        lines += [f"  {one_line(copy['note'])}"] if copy["note"] else []
    output.result(trace, "\n".join(lines))

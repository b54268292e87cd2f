"""How agents talk and share: mail, events, leases, queues, locks and routing."""

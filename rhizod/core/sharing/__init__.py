"""A project shared by several hosts, as features see it. `peers.coordination` is the transport."""

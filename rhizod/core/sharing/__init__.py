"""One project on several hosts, as features see it. `peers.coordination` carries it."""

"""The running daemon as features see it: shared parts, background work and projects."""

"""The running daemon as features see it: shared services, background work and projects."""

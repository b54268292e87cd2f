"""What every feature stands on: settings, Redis, the running daemon and agents' identities."""

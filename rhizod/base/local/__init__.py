"""What only this host knows, kept on its own disk: small tables and secrets."""

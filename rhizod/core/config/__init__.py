"""Settings, the cascade that resolves them for each caller, and trust in repository files."""

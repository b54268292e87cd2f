"""Forges, such as GitHub: the services on which pull requests are opened and reviewed."""

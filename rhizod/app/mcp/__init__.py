"""The Model Context Protocol: the methods of the registry, as tools for a model."""

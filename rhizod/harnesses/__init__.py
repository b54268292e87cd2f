"""The supported harnesses: an adapter for each, and the plugins that run inside some."""

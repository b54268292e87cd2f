"""The Rhizo daemon. docs/reference/architecture.md is the map."""

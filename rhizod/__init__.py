"""The Rhizo daemon. docs/architecture.md is the map."""

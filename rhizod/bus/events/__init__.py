"""A project's event log: reading its history, and following it live."""

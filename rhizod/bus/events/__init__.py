"""The bounded record of what happened, and following it live."""

"""The Rhizo client. Programs use `rhizoctl.client`; the rest is the command line."""

__version__ = "0.1.0"
PROTOCOL = 1

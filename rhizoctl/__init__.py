"""The Rhizo client. Programs use `rhizoctl.client`; the rest is the command line."""

__version__ = "0.2.0"
PROTOCOL = 1

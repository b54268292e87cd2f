"""Code that the client and the daemon share. The daemon imports no other part of `rhizoctl`."""

__version__ = "0.2.0"
PROTOCOL = 1

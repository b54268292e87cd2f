"""What both programs need. It is the only part of `rhizoctl` that the daemon imports."""

__version__ = "0.2.0"
PROTOCOL = 1

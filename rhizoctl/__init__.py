"""The Rhizo client. Programs use `rhizoctl.client`; the rest is the command line."""

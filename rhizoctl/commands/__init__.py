"""One module for each command. rhizoctl/cli.py says what a module provides."""

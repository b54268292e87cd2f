"""One module for each command. rhizoctl/commands/_tree.py says what a module provides."""

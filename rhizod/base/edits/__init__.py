"""Reversible changes to other programs' files, which is what installing into a harness means."""

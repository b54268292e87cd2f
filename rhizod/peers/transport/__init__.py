"""Trusted hosts, and the authenticated links that carry calls between them."""

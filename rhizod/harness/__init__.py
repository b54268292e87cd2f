"""Coding agents' programs: their live sessions, an adapter for each, and their transcripts."""

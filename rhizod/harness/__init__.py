"""Support for harnesses, the programs that run coding agents: sessions, adapters, transcripts."""

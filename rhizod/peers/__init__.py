"""Pairing: mail, rosters and files between hosts that share no Redis and no secret."""

"""Leases, which locks, claims and tasks all use, and transactions that can depend on them."""

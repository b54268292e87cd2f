"""Sharing work: leases, and the locks, queues, tasks and decisions that stand on them."""

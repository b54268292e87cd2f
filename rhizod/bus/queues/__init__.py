"""Work queues: a worker claims a job under a lease, and acknowledges or returns it.

A job is what the manual calls a task in a queue. Jobs wait in a "line", and each queue has two:
`QUEUE` for new work, and `dlq:QUEUE` for dead letters.
"""

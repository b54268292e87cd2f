"""Work queues: a worker claims a job under a lease, and acknowledges or returns it."""

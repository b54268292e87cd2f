"""Durable mail: sending, handing over, tracing, and asking with an answer in view."""

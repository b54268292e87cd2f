"""Durable mail between agents: sending, delivery, requests, broadcasts and reminders.

A message is `queued` once stored, `delivered` once its reader confirms receipt, and `settled` once
its reader has finished with it. Delivered mail that is still unsettled is queued again if its
reader dies.
"""

"""What sessions are doing and have done: their listing, their feeds and their history."""

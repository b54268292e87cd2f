"""Who is calling, who is alive, and what happens when an agent goes."""

"""What the person sees and does: `now`, `answer`, `ask`, `rename` and notifications."""

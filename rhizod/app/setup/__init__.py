"""Installing Rhizo into harnesses and repositories, and taking it out again."""

"""One adapter module for each harness. Supporting a new harness takes only such a module."""

"""Reading plans that people and planning tools wrote, as graphs of tasks. It does no I/O."""

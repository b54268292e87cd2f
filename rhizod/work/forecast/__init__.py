"""Which agents' unlanded work will conflict, before either of them merges."""

"""Redis: the connection, scripts, keys, sealing, waiting and the private server."""

"""JSON-RPC 2.0 over a Unix socket: framing, the method registry, errors and the server."""

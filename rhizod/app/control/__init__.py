"""Control of the daemon: start and stop, client connections, and the `config` methods."""

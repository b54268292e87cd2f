"""Following `land.upstream`: fetching it, and opening and watching pull requests."""

"""GitHub and GitHub Enterprise as a forge, reached through `gh` with the person's login."""

"""Mail to and from paired hosts."""

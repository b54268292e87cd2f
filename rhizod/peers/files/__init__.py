"""Files to and from paired hosts."""

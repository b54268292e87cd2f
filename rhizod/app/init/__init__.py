"""`init`: taking an existing repository to a working team."""

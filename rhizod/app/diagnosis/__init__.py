"""`doctor`: finding what is wrong, and saying how to put it right."""

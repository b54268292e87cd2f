"""One module for each harness, which is all that supporting one takes."""

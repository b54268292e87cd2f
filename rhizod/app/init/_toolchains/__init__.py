"""Finding how a project is installed and tested, from the files of one commit."""

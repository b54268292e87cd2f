"""Python projects, which pip, uv or Poetry installs."""

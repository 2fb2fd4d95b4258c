"""Python tools for developing runnel. Run them from the repository's root with `python -m`."""

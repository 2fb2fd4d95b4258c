"""Checks of deploy/, the Dockerfile and the image. `make check-deploy` runs them, in a network of their own."""

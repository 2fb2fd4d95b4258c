"""The bundle that tests and times runnel on a machine with a card."""

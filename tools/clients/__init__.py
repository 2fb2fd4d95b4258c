"""Check `runnel serve` with the clients that people use. `make clients` runs it."""

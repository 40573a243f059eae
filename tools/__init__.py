"""Scripts for working on vpuemu. They are not installed."""

"""The .cmod model format. Needs nothing from vpuemu, so that it can be copied to a board."""

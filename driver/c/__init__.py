"""The freestanding C driver, as package data."""

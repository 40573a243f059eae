"""The shipped register maps, as package data."""

"""Unmodified Python scripts as guests: their /dev/mem, files and clocks go to the board."""

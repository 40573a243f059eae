"""A sanitizer for hardware bring-up."""

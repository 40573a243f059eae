"""The reference VPU."""

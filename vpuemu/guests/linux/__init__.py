"""Unmodified Linux programs, on a kernel that exists only as system calls."""

"""The system calls, one family a module."""

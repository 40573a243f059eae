"""Calls one function of an ARM program at a time, for unit tests of C code."""

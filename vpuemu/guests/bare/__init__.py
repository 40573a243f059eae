"""Firmware that runs with no operating system."""

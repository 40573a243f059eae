"""The board without a CPU: bus, memory, clock, devices and findings."""

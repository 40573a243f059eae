"""Which devices, memory and virtual files make a board, and running a program on one."""

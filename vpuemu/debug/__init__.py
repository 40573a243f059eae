"""The GDB stub, the console and qtest."""

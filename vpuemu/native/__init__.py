"""The C core: what runs once an instruction or a bus access."""

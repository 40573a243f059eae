"""What the trace's writer and reader agree on. docs/file-formats.md describes the format."""

MAGIC = "vpuemu-trace"
FORMAT = 1

# Keyed by (write, ignored).
OPERATIONS = {
    (False, False): "read",
    (True, False): "write",
    (False, True): "ignored-read",
    (True, True): "ignored-write",
}

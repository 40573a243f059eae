"""Register sequences: text files of reads, writes and waits."""

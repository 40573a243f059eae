"""ARM processors on Unicorn, and the programs that they run."""

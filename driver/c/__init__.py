"""The C driver, installed as the data package ``vpuemu.driver_c``."""

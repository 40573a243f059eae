"""The register maps, installed as the data package ``vpuemu.regmaps``."""

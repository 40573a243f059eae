"""The decryption block of the ``vpu-secure`` board."""

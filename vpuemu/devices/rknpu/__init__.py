"""The NPU of the RK3588, and its two Linux drivers."""

"""From ONNX to .cmod, and from .cmod to C."""

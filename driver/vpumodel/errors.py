"""What can be wrong with a model."""

__all__ = ["ModelError"]


class ModelError(ValueError):
    """The bytes are not a usable ``.cmod`` model. The message is one line that says why."""

"""The shipped device models. They use only what users get for their own."""

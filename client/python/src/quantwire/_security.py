"""The name by which a client that version 0.1.0 pickled asks for its credentials."""

from ._remote.security import Security

__all__ = ["Security"]

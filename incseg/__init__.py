"""Teach a trained image model new classes without its old training images."""

__version__ = "0.1.0"

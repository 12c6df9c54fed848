"""Kernel objects."""

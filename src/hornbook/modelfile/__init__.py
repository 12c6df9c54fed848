"""Modelfile."""

"""Whole jobs: data in, a plain result object out."""

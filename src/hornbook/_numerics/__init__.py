"""Numerical building blocks that several families of learners share."""

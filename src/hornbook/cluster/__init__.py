"""Clustering: around centres (k-means, k-medians), and by merging (the linkages)."""

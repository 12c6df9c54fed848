"""One module a family, each with a list named CASES. Peers are imported where they run."""

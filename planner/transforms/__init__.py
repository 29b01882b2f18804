"""From a kernel to one that computes the same, each op keeping its origin in the user's text."""

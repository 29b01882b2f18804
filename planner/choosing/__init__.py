"""Rewrites that depend on solving: which form of each access has a plan, and which is cheapest."""

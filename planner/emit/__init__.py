"""From a choice to a plan, and from a plan to text and counts."""

"""From a network to the cheapest choice, with its proof."""

"""The data that the stages hand on: the network, its pins, and the plan."""

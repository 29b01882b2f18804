"""Facts about a kernel: trips, divergence, addresses, hazards, live ranges and the setting."""

"""What things are: layouts, ownership, chips, kernels, constraints, requests and reports."""

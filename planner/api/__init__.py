"""The functions that `xeplan.planner` exports, and the files that they read."""

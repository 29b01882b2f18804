"""The `convert` command: what it takes to bring one vector to another layout."""

"""Text through a real compiler: lower it, count its messages, simulate it."""

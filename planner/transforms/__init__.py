"""From a kernel to a kernel that means the same. Every op keeps its place in the user's text."""

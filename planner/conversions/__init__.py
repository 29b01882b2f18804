"""From two layouts to the ways between them, with one price for each."""

"""Choose the message that moves each tile, and write the access in that form."""

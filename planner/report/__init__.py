"""Turning plans, conflicts and layouts into reports, text and pictures."""

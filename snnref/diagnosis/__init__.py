"""Naming the conventions and constants that would explain a trace."""

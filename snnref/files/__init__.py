"""Traces and cases on disk."""

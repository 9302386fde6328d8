"""All that is decided before a graph runs: its compiled classes, static checks and memory."""

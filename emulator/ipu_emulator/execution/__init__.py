"""The executor: an engine, its memory and worker process, and the words for a fault."""

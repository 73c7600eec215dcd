"""Recorded input, from a file or a range of a topic, as the batches that a partition task takes."""

"""Replays recorded events through the partition task, and scores what it would have predicted."""

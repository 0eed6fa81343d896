"""A meeting, the segments of its minutes, and when it is summarised."""

"""A workspace's tokens: windows, purchases, holds and charges."""

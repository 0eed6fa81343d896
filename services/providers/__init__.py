"""The models' side: one adapter for each protocol, and the counting of tokens."""

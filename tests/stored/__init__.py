"""Data as releases have stored it, which every later one must open. No set is ever changed."""

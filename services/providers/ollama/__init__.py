"""Ollama's own protocol. Through OpenAI's, it cuts a long prompt and cannot be told not to."""

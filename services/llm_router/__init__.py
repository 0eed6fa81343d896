"""The llm-router role: answers the questions that wait for a provider."""

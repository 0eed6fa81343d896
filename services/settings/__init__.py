"""What an operator sets: the environment, the configuration file and the prompts."""

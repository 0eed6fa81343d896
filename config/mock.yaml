# The default when neither OPENAI_API_KEY nor OPENAI_BASE_URL is set.
llm:
  models:
    low: {order: 0, label: Basic, tokenMultiplier: 1}
  providers:
    - id: mock
      provider: mock
      serves:
        low: {model: mock}
asr:
  models:
    low: {order: 0, label: Basic, tokenMultiplier: 1}
  providers:
    - id: mock
      provider: mock
      serves:
        low: {model: mock}

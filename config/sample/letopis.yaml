# For the Letopis that `letopis demo` starts where none runs on the mock provider.
llm:
  models:
    low: {order: 0, label: Basic, tokenMultiplier: 1}
    mid: {order: 5, label: Standard, tokenMultiplier: 2.5}
    pro: {order: 10, label: Pro, tokenMultiplier: 6}
  providers:
    - id: mock
      provider: mock
      serves: {low: {model: mock}, mid: {model: mock}, pro: {model: mock}}
asr:
  models:
    low: {order: 0, label: Basic, tokenMultiplier: 100}
  providers:
    - id: mock
      provider: mock
      serves: {low: {model: mock}}

# The default when OPENAI_API_KEY is set and OPENAI_BASE_URL is not.
llm:
  models:
    low: {order: 0, label: Basic, tokenMultiplier: 1}
  providers:
    - id: openai
      provider: openai
      endpointConfig: {apiKey: "${OPENAI_API_KEY}"}
      serves:
        low:
          model: ${OPENAI_MODEL:-gpt-6-luna}
          capabilities: {outputLimitField: max_completion_tokens}
asr:
  models:
    low: {order: 0, label: Basic, tokenMultiplier: 1}
  providers:
    - id: openai
      provider: openai
      endpointConfig: {apiKey: "${OPENAI_API_KEY}"}
      serves:
        low: {model: "${OPENAI_ASR_MODEL:-gpt-transcribe}"}

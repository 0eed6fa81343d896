# The default when OPENAI_BASE_URL is set: any server that speaks OpenAI's protocol.
llm:
  models:
    low: {order: 0, label: Basic, tokenMultiplier: 1}
  providers:
    - id: openai
      provider: openai
      endpoint: ${OPENAI_BASE_URL}
      endpointConfig: {apiKey: "${OPENAI_API_KEY:-}"}
      serves:
        low:
          model: ${OPENAI_MODEL:-gpt-4o-mini}
          capabilities:
            maxContextTokens: ${OPENAI_MAX_CONTEXT_TOKENS:-128000}
            maxOutputTokens: ${OPENAI_MAX_OUTPUT_TOKENS:-4096}
            tools: ${OPENAI_TOOLS:-native}
            startsInReasoning: ${OPENAI_STARTS_IN_REASONING:-false}
asr:
  models:
    low: {order: 0, label: Basic, tokenMultiplier: 1}
  providers:
    - id: openai
      provider: openai
      endpoint: ${OPENAI_BASE_URL}
      endpointConfig: {apiKey: "${OPENAI_API_KEY:-}"}
      serves:
        low:
          model: ${OPENAI_ASR_MODEL:-whisper-1}
          # Some servers give Whisper the first 30 seconds, and drop the rest without a word.
          capabilities: {maxAudioSeconds: 30}

plan-runner:
  defaultModel: small
  concurrency: 3
  models:
    small: {provider: ollama, window: 8192}
interpreters:
  timeoutMs: 5000

namespace: turnwire
# For the life of the namespace. It is the most generators, or replicas of one executor.
partitions: 12

models:
  lfm:
    url: http://model:8000/v1
    name: LiquidAI/LFM2.5-1.2B-Instruct
    api_key_env: VLLM_API_KEY
    context_tokens: 8192

agents:
  librarian:
    model: lfm
    instructions: You answer questions about the library.
    tools: [library.*]
  recruiter:
    model: lfm
    instructions: You answer questions about job candidates.
    tools: [recruiting.*]

# Each runs in a container of its own, whose command names its module.
executors:
  library: {}
  recruiting: {}

gateway:
  operators:
    ops: {role: approve}

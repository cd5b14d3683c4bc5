version: 1
name: handbook

models:
  default: local/auto

knowledge:
  handbook:
    embedding: local/all-MiniLM-L6-v2

datasets:
  policies: {path: docs, knowledge: handbook}

tools:
  leave_balance: {python: tools.py:leave_balance}

agents:
  helper:
    model: default
    instructions: Answer from the staff handbook, in one or two sentences.
    knowledge: [handbook]

  # Needs a model that can call tools, such as Qwen3. SmolLM2 cannot.
  clerk:
    model: default
    instructions: Help staff with their leave. Look up balances with the tool; take the rules from the handbook.
    knowledge: [handbook]
    tools: [leave_balance]

"""The routes of the LlamaIndex workflow server, as llama-agents-server 0.8 has them. A handler id is a run id."""

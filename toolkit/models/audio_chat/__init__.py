"""What the chat models share that take audio straight into their KV cache."""

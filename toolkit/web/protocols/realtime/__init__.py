"""`/v1/realtime`: the core of OpenAI's Realtime protocol, for any engine."""

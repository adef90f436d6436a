"""The KV context and sampling."""

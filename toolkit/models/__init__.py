"""Model families, one file or folder each. `loading.load_engine` puts them together."""

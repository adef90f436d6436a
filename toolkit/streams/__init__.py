"""Model-free stream parts. Any split of the input, then `flush`, gives the offline result."""

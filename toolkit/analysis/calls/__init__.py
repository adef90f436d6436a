"""How an agent converses, from recordings of its calls."""

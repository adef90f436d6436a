def talk() -> None:
    """One conversation, one turn per file."""

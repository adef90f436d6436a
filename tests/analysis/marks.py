import pytest

# Garbage is exempt: Gradio drops open event loops, which warn in whichever test collects them.
no_warnings = pytest.mark.filterwarnings("error", "ignore::pytest.PytestUnraisableExceptionWarning")

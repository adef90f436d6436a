"""Traces and what is computed from them: figures, plots, benchmarks and reports."""

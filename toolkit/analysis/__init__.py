"""Traces and what is computed from them: figures, plots, benchmarks and reports."""

import lazy_loader

__getattr__, *_ = lazy_loader.attach(__name__, ["plots"])  # for `toolkit.plots`

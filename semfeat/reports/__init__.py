"""Report notebooks' support. ``run_report`` is imported lazily, since kernels do not need it."""

import lazy_loader

_NAMES = {"running": ["run_report"]}
__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, submod_attrs=_NAMES)

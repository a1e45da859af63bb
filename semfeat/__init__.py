"""Topic models of images: visual words, pLSA, and the classifiers built on them.

The public names are listed in ``__init__.pyi``. Each loads on first use, because importing
scikit-learn, numba and OpenCV takes seconds.
"""

import lazy_loader

__version__ = "0.3.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

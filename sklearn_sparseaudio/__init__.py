"""Dictionary learning, sparse coding and source classification for audio, in scikit-learn."""

import lazy_loader

# The public names are listed in __init__.pyi; each module is imported on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

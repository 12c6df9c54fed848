"""The classical machine-learning algorithms, exact and fast.

Names are imported at first use, so that the command line starts at once.
"""

import lazy_loader

# The public names are listed once, in __init__.pyi, where type checkers read them too.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

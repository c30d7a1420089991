"""Find, name, segment and measure every vertebra in a CT or sagittal MR scan.

`__init__.pyi` lists the public names. Each loads on first use, so that importing the package, as
`spinemark --help` does, costs nothing.
"""

import lazy_loader

__version__ = "0.3.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

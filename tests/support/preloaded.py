"""What every forked process would otherwise load for itself."""

import gc
from importlib import import_module

from litestar import Litestar

for name in ("bootstrap.serving", "cli.audit", "cli.demo", "cli.operating"):
    import_module(f"services.{name}")
Litestar(logging_config=None)  # the first app imports the plugins
gc.freeze()  # or a child's collector would touch, and so copy, all these pages

"""What a command sets up before it goes through many events."""

import gc

from services.settings.environment import read_environment, read_variables
lazy from services.telemetry import configure_logging


def prepare_for_long_run() -> None:
    """To be called once the command has touched its lazy imports."""
    configure_logging(read_environment(read_variables()).log_level)
    gc.freeze()  # the collector need not walk the imported modules again and again
    gc.set_threshold(20_000)

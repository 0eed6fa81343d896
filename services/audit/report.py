"""How an audit tells of its progress, and of a fault that ends it."""

from collections.abc import Callable

from services.contracts.audit import Problem

# What is being read, how far that has come, and its end where that is known.
Progress = Callable[[str, int, int | None], None]

MOST_PROBLEMS = 20  # that one check lists


class Broken(Exception):
    """The ledger cannot be replayed past this point."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(str(problem))
        self.problem = problem

from tests.support.commands import shell

__all__ = ["shell"]

"""How a lower layer calls on higher ones without importing them."""

from typing import Generic, TypeVar

Function = TypeVar("Function")


class ExtensionPoint(list[Function]):
    """Any number of functions, whose order does not matter. Decorate one to add it.

    Steps that must run in order are written out in `control/wiring.py` instead.
    """

    def __call__(self, function: Function) -> Function:
        self.append(function)
        return function


class Port(Generic[Function]):
    """Exactly one function. The higher layer decorates it with `provide`."""

    call: Function

    def provide(self, function: Function) -> Function:
        if hasattr(self, "call"):
            raise TypeError(f"{function} and {self.call} both provide one port")
        self.call = function
        return function

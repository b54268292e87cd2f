"""How a lower layer calls on higher ones without importing them."""

from typing import Generic, TypeVar

Function = TypeVar("Function")


class ExtensionPoint(list[Function]):
    """A list of callbacks whose order does not matter. Use it as a decorator to add one.

    Steps that must run in order are written out in `app/control/wiring.py` instead.
    """

    def __call__(self, function: Function) -> Function:
        self.append(function)
        return function


class Port(Generic[Function]):
    """A slot for exactly one function, which a higher layer fills by decorating with `provide`."""

    call: Function

    def provide(self, function: Function) -> Function:
        if hasattr(self, "call"):
            raise TypeError(f"{function} and {self.call} both provide one port")
        self.call = function
        return function

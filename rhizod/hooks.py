"""Extension points, by which a lower layer calls on higher ones without importing them."""

from typing import TypeVar

Function = TypeVar("Function")


class Hook(list[Function]):
    """Decorate a function with it to add one, and iterate over it to call them."""

    def __call__(self, function: Function) -> Function:
        self.append(function)
        return function

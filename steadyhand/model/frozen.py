"""Frozen dataclasses that are quick to make."""

from dataclasses import dataclass, fields, make_dataclass
from functools import wraps
from typing import Any, TypeVar, dataclass_transform

T = TypeVar("T")


@dataclass_transform(frozen_default=True)
def frozen(cls: type[T]) -> type[T]:
    """`dataclass(frozen=True, slots=True)`, for a class of many fields, with plain defaults and no subclass.

    The standard `__init__` gets past the freeze with a call for each field, which was a tenth of a backtest. This one
    fills the instance in as a member of an unfrozen subclass, and then gives it its class back.
    """
    sealed: Any = dataclass(frozen=True, slots=True)(cls)
    draft = type(
        cls.__name__, (sealed,), {"__slots__": (), "__setattr__": object.__setattr__, "__delattr__": object.__delattr__}
    )
    plain: Any = make_dataclass(
        cls.__name__,
        [(field.name, field.type, field.default) for field in fields(sealed)],
        namespace={"__post_init__": None} if hasattr(cls, "__post_init__") else {},
        repr=False,
        eq=False,
    )
    fill, assign = plain.__init__, object.__setattr__

    @wraps(sealed.__init__)
    def __init__(self: Any, *values: object, **named: object) -> None:
        assign(self, "__class__", draft)
        fill(self, *values, **named)
        self.__class__ = sealed

    sealed.__init__ = __init__
    return sealed  # type: ignore[no-any-return]

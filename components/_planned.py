"""A plan whose names are known at once, and whose content may have to wait for Outputs."""

import dataclasses
from collections.abc import Awaitable, Callable
from typing import Any, Generic, TypeVar

import pulumi

from ._secrecy import Secrecy

T = TypeVar("T")
U = TypeVar("U")


@dataclasses.dataclass(frozen=True, eq=False)
class Planned(Generic[T]):
    """A value that is worked out twice: with placeholders for the arguments' Outputs, and with their values."""

    outline: T
    """This gives the names of resources, and decides which ones there are."""
    secrecy: Secrecy
    final: pulumi.Output[T] | None = None
    """This is always known and never secret, since `secrecy` marks each use. None means that the outline is final."""
    outputs: tuple[pulumi.Output[Any], ...] = ()
    """`final` was made from these, and does not carry their dependencies."""

    def apply(self, use: Callable[[T], pulumi.Input[U]]) -> pulumi.Input[U]:
        """Call `use` once, with the final value."""
        return use(self.outline) if self.final is None else self.final.apply(use)

    def map(self, derive: Callable[[T], U]) -> "Planned[U]":
        """Call `derive` with the outline now, and with the final value when that comes."""
        final = None if self.final is None else self.final.apply(derive)
        return Planned(derive(self.outline), self.secrecy, final, self.outputs)

    def checked(self, check: Callable[[T], object]) -> "Planned[T]":
        """Have every use of the final value wait until `check` has passed."""

        def passed(value: T) -> T:
            check(value)
            return value

        if self.final is None:
            check(self.outline)
            return self
        return dataclasses.replace(self, final=self.final.apply(passed))

    def after(self, event: pulumi.Output[Any] | None) -> "Planned[T]":
        return self if event is None else dataclasses.replace(self, final=event.apply(lambda _: self.value))

    def beside(self, other: "Planned[U]") -> "Planned[tuple[T, U]]":
        final = None
        if self.final is not None or other.final is not None:
            final = pulumi.Output.all(self.value, other.value).apply(tuple)
        return Planned((self.outline, other.outline), self.secrecy, final, self.outputs)

    @property
    def value(self) -> pulumi.Input[T]:
        """The final value, which is an Output only if it has to wait."""
        return self.outline if self.final is None else self.final


async def settled(output: pulumi.Output[Any]) -> tuple[Any, bool]:
    """Return an Output's value, which may be `pulumi.UNKNOWN`, and whether it is secret."""
    values: list[Any] = []
    is_secret = await output.apply(values.append, run_with_unknowns=True).is_secret()
    return values[0], is_secret


def eventually(value: Awaitable[T]) -> pulumi.Output[T]:
    """Return an Output that depends on no resource, whichever Outputs were awaited for it."""
    return pulumi.Output.from_input(value)


def done(output: pulumi.Output[Any]) -> pulumi.Output[None]:
    """Return an Output that only comes after this one. It is known and plain, and depends on no resource."""
    return eventually(settled(output)).apply(lambda _: None, run_with_unknowns=True)

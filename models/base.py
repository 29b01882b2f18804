"""The base of every pydantic model, and the wording of their validation errors."""

from pydantic import BaseModel, ConfigDict, ValidationError


class Frozen(BaseModel):
    """Immutable, hashable and strict about unknown keys."""

    # Schemas are built on first use, which keeps start-up short.
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


def first_fault(error: ValidationError) -> str:
    """One line that names the key at fault."""
    fault = error.errors()[0]
    key = ".".join(str(part) for part in fault["loc"])
    message = fault["msg"].removeprefix("Value error, ")
    if fault["type"] == "extra_forbidden":
        message = "unknown key"
    elif fault["type"] == "int_type" and isinstance(fault["input"], str):
        message = "input should be a whole number, without quotes"
    elif fault["type"] in ("frozen_set_type", "tuple_type"):
        message = "input should be a list"
    return f"`{key}`: {message[0].lower()}{message[1:]}" if key else message

"""What all results are made of."""

from typing import Any

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    """Immutable results, read as attributes or by key."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    def __getitem__(self, key: str) -> Any:
        if key not in type(self).model_fields:
            raise KeyError(key)
        return getattr(self, key)

    def to_dict(self) -> dict[str, Any]:
        """The keys and their values, as plain Python values."""
        return self.model_dump(mode="json")

    def to_json(self) -> str:
        """The same as JSON text."""
        return self.model_dump_json(indent=2)

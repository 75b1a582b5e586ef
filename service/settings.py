"""The server's settings. Each is the variable FCOS_<NAME>; docs/settings.md describes them."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ByteSize, Field, PositiveInt, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from service.description import BUNDLED, Precision
from service.detector import QUEUE_SIZE
from service.errors import SettingsError
from service.images import MAX_PIXELS, PIXEL_CEILING
from service.runtime import Device

AnyCase = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Settings(BaseSettings):
    # Compose passes a variable that is not set as an empty one.
    model_config = SettingsConfigDict(
        env_prefix="FCOS_", env_ignore_empty=True, str_strip_whitespace=True
    )

    model: Path = BUNDLED
    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    device: Annotated[Device, AnyCase] = "auto"
    precision: Annotated[Precision | None, AnyCase] = None
    threads: PositiveInt | None = None
    api_key: SecretStr | None = Field(None, min_length=1)

    max_upload_bytes: ByteSize = Field(ByteSize(64 << 20), gt=0)
    upload_memory_bytes: ByteSize = ByteSize(384 << 20)
    max_pixels: int = Field(MAX_PIXELS, gt=0, le=PIXEL_CEILING)
    queue_size: PositiveInt = QUEUE_SIZE
    stall_seconds: Seconds = 15
    deadline_seconds: Seconds = 60
    hung_seconds: Seconds = 30
    drain_seconds: int = Field(1, ge=0)

    log_format: Annotated[Literal["text", "json"], AnyCase] = "text"
    log_level: Annotated[Literal["info", "warning", "error"], AnyCase] = "info"

    @classmethod
    def load(cls, **options: Any) -> Self:
        """The environment, overridden by those options that are not None."""
        try:
            settings = cls(**{name: value for name, value in options.items() if value is not None})
        except ValidationError as error:
            first = error.errors()[0]  # without its input, which could be the key
            name = str(first["loc"][0])
            source = f"FCOS_{name.upper()}" if options.get(name) is None else f"--{name}"
            raise SettingsError(f"{source}: {first['msg']}") from None
        if settings.upload_memory_bytes < settings.max_upload_bytes:
            raise SettingsError("FCOS_UPLOAD_MEMORY_BYTES must be at least FCOS_MAX_UPLOAD_BYTES")
        return settings

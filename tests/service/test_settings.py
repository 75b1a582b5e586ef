import re

import pytest

from service.errors import SettingsError
from service.settings import Settings
from tests.conftest import ROOT


def test_an_option_beats_its_variable_and_an_empty_variable_is_unset(monkeypatch):
    for name, value in {"PORT": "1", "HOST": "::1", "API_KEY": "", "DEVICE": "CPU "}.items():
        monkeypatch.setenv(f"FCOS_{name}", value)
    settings = Settings.load(port=2, host=None)
    assert (settings.port, settings.host, settings.device) == (2, "::1", "cpu")
    assert settings.api_key is None


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("FCOS_PORT", "tcp://10.0.0.1:8000"),
        ("FCOS_DEVICE", "gpu"),
        ("FCOS_API_KEY", " \n"),
        ("FCOS_QUEUE_SIZE", "0"),
        ("FCOS_DEADLINE_SECONDS", "nan"),
        ("FCOS_MAX_UPLOAD_BYTES", "1GiB"),
    ],
)
def test_a_bad_value_is_named(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(SettingsError, match=name):
        Settings.load()


def test_the_manual_lists_every_setting():
    listed = re.findall(r"^\| `FCOS_(\w+)`", (ROOT / "docs" / "settings.md").read_text(), re.M)
    assert set(listed) == {name.upper() for name in Settings.model_fields}

import pytest
from support.light_fields import cheap_model


@pytest.fixture
def cheap(monkeypatch):
    """The model that `-m cheap`, or any other name, then stands for."""
    model = cheap_model()
    monkeypatch.setattr("lfrt.loading.load", lambda *_, **__: model)
    return model

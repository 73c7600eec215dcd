import pytest


@pytest.fixture(params=["default", "paper"])
def preset_name(request):
    return request.param

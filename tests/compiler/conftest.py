import pytest

from autograd.compiler.llvm.target import CPU_LEVELS, get_target


@pytest.fixture(params=["", *CPU_LEVELS], ids=lambda name: name or "host")
def cpu_level(request, monkeypatch):
    """Runs a test with code for this processor, for AVX2, and for baseline x86-64."""
    monkeypatch.setenv("GLASSGRAD_CPU", request.param)
    try:
        get_target("float64")
    except ValueError as error:
        pytest.skip(str(error))
    return request.param

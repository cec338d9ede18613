"""The processor for which code is generated."""

from __future__ import annotations

import os
from functools import cache
from typing import NamedTuple

import llvmlite.binding as llvm

from autograd.compiler.llvm.builder import LLVMType, vector

# The values of GLASSGRAD_CPU, which are LLVM's CPU names, and the host feature that each requires.
CPU_LEVELS = {"x86-64": "+sse2", "haswell": "+avx2"}


class Target(NamedTuple):
    """A processor and a dtype, and the vector sizes that follow from them."""

    triple: str
    cpu: str
    features: str
    dtype: str

    @property
    def scalar(self) -> LLVMType:
        return vector("float" if self.dtype == "float32" else "double")

    @property
    def lanes(self) -> int:
        has_avx512, has_avx2 = "+avx512f" in self.features, "+avx2" in self.features
        return (64 if has_avx512 else 32 if has_avx2 else 16) // self.scalar.bytes

    @property
    def vector(self) -> LLVMType:
        return vector(self.scalar.scalar, self.lanes)

    @property
    def panel(self) -> tuple[int, int]:
        """The rows and vector columns of a matrix product's result that fit in registers."""
        if "+avx512f" in self.features or not self.triple.startswith("x86"):
            return 6, 4  # of 32 registers
        return (6, 2) if "+avx2" in self.features else (4, 2)  # of 16; SSE2 needs temporaries


@cache
def _detect_host() -> tuple[str, str, str]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features = llvm.get_host_cpu_features().flatten()
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), features


def get_target(dtype: str) -> Target:
    """Return the host processor, or the older one that the variable GLASSGRAD_CPU names."""
    triple, cpu, features = _detect_host()
    if level := os.environ.get("GLASSGRAD_CPU"):
        supported = [name for name, feature in CPU_LEVELS.items() if feature in features]
        if level not in supported:
            raise ValueError(
                f"this processor cannot run code for GLASSGRAD_CPU={level}; unset it, or choose "
                f"from {supported}"
            )
        cpu, features = level, CPU_LEVELS[level]
    return Target(triple, cpu, features, dtype)

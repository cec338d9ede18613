"""A quick, seeded part of the source fuzzer."""

from autograd.compiler.frontend.rewriter.runtime.session import Session
from tests.rewriter.source_fuzzer import fuzz


def test_generated_programs_match_python():
    program_count, refusals, differences = fuzz(range(15))
    assert differences == []
    assert refusals.total() < 0.2 * program_count


def test_the_fuzzer_detects_an_untracked_write(monkeypatch):
    monkeypatch.setattr(Session, "record_write", lambda *arguments: None)
    assert fuzz(range(14, 15))[2]

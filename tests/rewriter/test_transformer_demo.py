"""The demo of ordinary Python trains, on the shortest names."""

from demos import transformer


def test_the_transformer_learns_short_names(data_folder):
    loss, samples = transformer.main(data_folder, epochs=8, max_length=4)
    assert loss < 2.2  # guessing uniformly costs ln 27 = 3.3
    assert all(name.isalpha() for name in samples if name)

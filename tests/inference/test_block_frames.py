"""Newton steps for all blocks at once."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from occam_pymc.inference.proposals.block_frames import fit_frames


@given(st.integers(0, 2**32 - 1), st.lists(st.integers(1, 4), min_size=1, max_size=4))
def test_one_step_finds_gaussian_blocks_of_any_sizes(seed, sizes):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    root = rng.normal(size=(len(labels), len(labels))) * (labels[:, None] == labels)
    precision, means = root @ root.T + np.eye(len(labels)), rng.normal(0, 5, (len(labels), 3))
    by_block = np.arange(len(sizes))[:, None] == labels

    def log_parts(x):
        return by_block @ (-(x - means) * (precision @ (x - means)) / 2)

    frames, standard = fit_frames(log_parts, labels, 3, steps=1), rng.normal(size=means.shape)
    offsets = frames.coloured(standard)
    np.testing.assert_allclose(frames.centre, means, atol=1e-7)
    np.testing.assert_allclose(log_parts(means + offsets), by_block @ (-(standard**2) / 2), 1e-6)
    np.testing.assert_allclose(frames.whitened(offsets), standard, atol=1e-9)
    np.testing.assert_allclose(frames.log_volume.sum(axis=0), -np.linalg.slogdet(precision)[1] / 2)


def test_blocks_with_a_wall_or_far_from_gaussian_keep_their_frames():
    def log_parts(x):
        return np.array([np.where(x[0] > -1, -x[0], -np.inf), -abs(x[1] - 3) * 4, -2 * x[2] ** 2])

    with np.errstate(invalid="ignore"):
        frames = fit_frames(log_parts, np.arange(3), 1, steps=2)
    np.testing.assert_allclose(frames.centre, 0)
    np.testing.assert_allclose(frames.log_volume[:, 0], [0, 0, -np.log(2)])

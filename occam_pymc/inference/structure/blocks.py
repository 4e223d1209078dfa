"""Find the blocks of coordinates that are independent given a few others, the hubs.

Which term of the density holds which slice of a variable is found by nudging half of the slices at
a time, by each binary digit of their numbers. So n slices take 2 log n evaluations.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.stats import rankdata

from occam_pymc.arrays import Array
from occam_pymc.inference.meter import Meter

FEWEST_BLOCKS = 3
MAX_HUBS = 64  # Beyond this, they are no small model.
LARGEST_BLOCK = 24  # The work for each value of the hubs grows as its cube.
LOOKS = 16  # At most this many points are nudged, and this many test the blocks.


@dataclass(frozen=True)
class Blocks:
    """`labels` gives each coordinate's block, and `owners` each term's; -1 means none."""

    labels: Array
    owners: Array

    def __len__(self) -> int:
        return int(self.labels.max()) + 1

    @cached_property
    def hubs(self) -> list[int]:
        return np.flatnonzero(self.labels < 0).tolist()

    def hold_at(self, meter: Meter, draws: Array, rng: np.random.Generator) -> bool:
        """Whether a block's terms ignore all other blocks at these draws.

        A nudge overlooks what depends on a coordinate only through a switch or a threshold.
        """
        first, other = draws[rng.integers(len(draws), size=(2, LOOKS))]
        is_kept = np.c_[rng.random((LOOKS, len(self))) < 0.5, np.ones(LOOKS, bool)]
        mixed = np.where(is_kept[:, self.labels], first, other)
        return all(
            _are_alike(terms_at(meter, np.array(pair))[kept[self.owners]])
            for *pair, kept in zip(first, mixed, is_kept, strict=True)
        )


def _are_alike(pairs: Array) -> bool:
    return np.allclose(pairs[:, 0], pairs[:, 1], 1e-9, 1e-9, equal_nan=True)


def terms_at(meter: Meter, points: Array) -> Array:
    assert meter.target.log_terms is not None
    meter.charge(len(points))
    return np.hstack(list(meter.target.log_terms(points)))


def blocks_given(touches: sparse.csr_array, is_hub: Array) -> Blocks:
    """The connected groups of all columns but the hubs. Rows are terms."""
    rest = touches[:, ~is_hub]
    _, components = connected_components(rest.T @ rest, directed=False)
    labels, owners = np.full(len(is_hub), -1), np.full(rest.shape[0], -1)
    terms, columns = rest.nonzero()
    labels[~is_hub], owners[terms] = components, components[columns]
    return Blocks(labels, owners)


def find_blocks(meter: Meter, draws: Array, rng: np.random.Generator) -> Blocks | None:
    """Take as hubs the best-connected variables, as many as leave the smallest pieces."""
    target, d = meter.target, meter.target.dimension
    if target.axes is None or target.log_terms is None or d < FEWEST_BLOCKS:
        return None
    base, slices, variables = np.median(draws, axis=0), np.empty(d, dtype=int), list[Array]()
    for columns in target.axes.variables:
        numbers = _slices_of(meter, base, columns, rng)[columns < d]
        variables.append(columns[columns < d])
        slices[variables[-1]] = numbers + variables[-1].min(initial=d)
    _, slices = np.unique(slices, return_inverse=True)
    touches = _touches(meter, base, draws, slices, variables, rng)
    neighbours, sizes = sparse.csr_array(touches.T @ touches > 0), np.bincount(slices)
    degrees = neighbours @ sizes
    is_hub = np.isin(range(len(sizes)), slices[list(target.discrete)])
    best, best_size = None, 0.8 * d
    for columns in [np.arange(0), *sorted(variables, key=lambda c: -degrees[slices[c]].mean())]:
        is_hub[slices[columns]] = True
        if sizes @ is_hub > min(MAX_HUBS, best_size - 1):
            break
        _, components = connected_components(neighbours[~is_hub][:, ~is_hub], directed=False)
        largest = float(np.bincount(components, sizes[~is_hub]).max())
        size = float(sizes @ is_hub + largest)
        if size < best_size and largest <= min(
            LARGEST_BLOCK, float(sizes @ ~is_hub) / FEWEST_BLOCKS
        ):
            best, best_size = is_hub.copy(), size
    if best is None:
        return None
    blocks = blocks_given(touches, best)
    return Blocks(blocks.labels[slices], blocks.owners)


def _slices_of(meter: Meter, base: Array, columns: Array, rng: np.random.Generator) -> Array:
    """Numbers along the longest axis on which no term holds two of them."""
    numberings = [np.indices(columns.shape)[axis] for axis in np.argsort(columns.shape)[::-1]]
    if columns.ndim == 1 and columns.size > MAX_HUBS:  # It may be a matrix, written flat.
        for k in filter(lambda k: columns.size % k == 0, range(2, LOOKS)):
            numberings += [numberings[0] // k, numberings[0] % (columns.size // k)]
    is_real, nudge = columns < len(base), rng.uniform(0.05, 0.1, len(base))
    for numbers in numberings:
        is_many = numbers.max() + 1 >= FEWEST_BLOCKS
        if is_many and _holders(meter, base, nudge, columns[is_real], numbers[is_real]).min() > -2:
            return numbers
    return np.zeros(columns.shape, dtype=int)


def _changes(meter: Meter, base: Array, nudge: Array, parts: list[Array]) -> Iterator[Array]:
    """For each of these parts of the coordinates, which terms its nudge changes."""
    points = np.tile(base, (len(parts) + 1, 1))
    for point, part in zip(points[1:], parts, strict=True):
        point[part] += nudge[part] * np.maximum(1, 1e-6 * np.abs(base[part]))
    before, *afters = terms_at(meter, points).T
    for after in afters:  # A failed check voids all terms of a variable, which shows nothing.
        yield np.isfinite(after - before) & (np.abs(after - before) > 1e-12 * (1 + np.abs(before)))


def _holders(meter: Meter, base: Array, nudge: Array, columns: Array, numbers: Array) -> Array:
    """For each term, the number of the slice that it holds: -1 for none, and -2 for several."""
    digits = 2 ** np.arange(max(1, int(numbers.max()).bit_length()))
    parts = [columns[(numbers & digit > 0) == side] for side in (0, 1) for digit in digits]
    zeros, ones = np.split(np.array(list(_changes(meter, base, nudge, parts))), 2)
    found = np.where((zeros | ones).all(axis=0), digits @ ones, -1)
    return np.where((zeros & ones).any(axis=0) | (found > numbers.max()), -2, found)


def _touches(
    meter: Meter,
    base: Array,
    draws: Array,
    slices: Array,
    variables: list[Array],
    rng: np.random.Generator,
) -> sparse.csr_array:
    """Which terms (rows) hold which slices (columns).

    A term that lies on a floor at `base`, such as a response faster than the non-decision time,
    is looked at again at a draw where it does not.
    """
    first, pairs = terms_at(meter, base[None]), list[Array]()
    is_silent, promise = np.ones(len(first), dtype=bool), None
    # A change point touches one trial nearby, and all of them from further off.
    wide = np.nan_to_num(meter.target.draw_prior(8 * LOOKS, rng), posinf=0, neginf=0)
    far = [wide.min(axis=0) - base, wide.max(axis=0) - base]
    for look in range(-len(far), LOOKS):
        nudge = far[look] if look < 0 else rng.normal(0, 1 if look % 2 else 0.1, len(base))
        for columns in variables:
            start = slices[columns].min()
            holders = _holders(meter, base, nudge, columns, slices[columns] - start)
            pairs.append(np.c_[np.flatnonzero(holders >= 0), start + holders[holders >= 0]])
            if (several := np.flatnonzero(holders == -2)).size:  # So the variable is one piece.
                pairs += [np.c_[several, [start] * len(several)]]
                pairs += [np.c_[[several[0]] * len(columns), slices[columns]]]
            is_silent &= (holders == -1) | (look < 0)
        if look < 0:
            continue
        if promise is None:
            rows = np.flatnonzero(is_silent)
            draws = np.r_[draws, _alike(base, wide, slices, variables)] if len(rows) else draws
            values = np.hstack([terms_at(meter, x)[rows] for x in np.array_split(draws, LOOKS)])
            values[np.isnan(values)] = -np.inf
            repeats = rankdata(values, "max", axis=1) - rankdata(values, "min", axis=1) + 1
            # A value that recurs is another floor, and promises less.
            promise = (np.isfinite(values) & (values != first[rows])) / repeats
        if look and not promise[is_silent[rows]].any():
            break
        best = promise[is_silent[rows]].sum(axis=0).argmax()
        base, promise[:, best] = draws[best], 0
    terms, held = np.concatenate(pairs).T
    return sparse.csr_array((np.ones(len(terms)), (terms, held)), (len(first), slices.max() + 1))


def _alike(base: Array, draws: Array, slices: Array, variables: list[Array]) -> Array:
    """Widened `draws` whose slices all equal the first, so that all leave a floor together."""
    points = np.tile(base, (len(draws), 1))
    for columns in variables:
        table = columns[np.argsort(slices[columns], kind="stable")]
        if (count := len(set(slices[columns]))) > 1 and len(columns) % count == 0:
            first, *_ = table = table.reshape(count, -1)
            points[:, table] += 2 * (draws[:, first] - base[first])[:, None]
    return points

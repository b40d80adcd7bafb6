"""Each function beside SciPy, on every device that pytest's `device` fixture gives."""

import numpy as np
import pytest
import scipy.ndimage
import scipy.sparse
import scipy.sparse.linalg
import scipy.spatial
import smallsci
from smallsci.gridding import BETA, WIDTH

pytestmark = pytest.mark.usefixtures("device")
rng = np.random.default_rng(0)


@pytest.mark.parametrize(("side", "cutoff"), [(7, 2.5), (9, 1.4)])
def test_lennard_jones(side, cutoff):
    box, lattice = 1.1 * side, np.indices((side,) * 3).reshape(3, -1).T
    positions = rng.permutation(1.1 * (lattice + rng.uniform(-0.15, 0.15, lattice.shape)))
    forces, energy = smallsci.lennard_jones(positions, box, cutoff)

    tree = scipy.spatial.KDTree(positions % box, boxsize=box)
    i, j = tree.query_pairs(cutoff, output_type="ndarray").T
    d = positions[i] - positions[j]
    d -= box * np.round(d / box)
    r = np.linalg.norm(d, axis=1, keepdims=True)
    pair, wanted = (48 * r**-14 - 24 * r**-8) * d, np.zeros_like(positions)
    np.add.at(wanted, i, pair)
    np.subtract.at(wanted, j, pair)
    np.testing.assert_allclose(forces, wanted, 1e-9, 1e-9)
    assert energy == pytest.approx(4 * (r**-12 - r**-6).sum())


def test_conjugate_gradients():
    random = scipy.sparse.random(700, 700, 0.01, rng=rng)
    matrix, b = (random @ random.T + scipy.sparse.eye(700)).tocsr(), rng.normal(size=700)
    x, steps = smallsci.conjugate_gradients(matrix, b, 1e-10)
    np.testing.assert_allclose(x, scipy.sparse.linalg.spsolve(matrix, b), atol=1e-8)
    theirs = []
    scipy.sparse.linalg.cg(matrix, b, rtol=1e-10, callback=theirs.append)
    assert abs(steps - len(theirs)) <= 1
    assert smallsci.conjugate_gradients(matrix, np.zeros(700))[1] == 0


@pytest.mark.parametrize("shape", [(5, 37, 70), (40, 3, 1)])
def test_diffuse(shape):
    wanted = field = rng.random(shape)
    for _ in range(3):
        wanted = wanted + 0.15 * scipy.ndimage.laplace(wanted, mode="wrap")
    np.testing.assert_allclose(smallsci.diffuse(field, 0.15, 3), wanted, 1e-12)


@pytest.mark.parametrize("size", [3, 5, 7])
def test_median_filter(size):
    image = rng.integers(0, 30, (45, 61)).astype(np.float32)
    wanted = scipy.ndimage.median_filter(image, size, mode="nearest")
    np.testing.assert_array_equal(smallsci.median_filter(image, size), wanted)


def test_spread():
    """It is a product of one sparse matrix of weights for each axis."""
    points, values = rng.uniform(-20, 60, (3000, 2)), np.exp(1j * rng.uniform(0, 7, 3000))
    smallsci.spread(points, values, grid := np.zeros((24, 35), complex))

    def weights(axis):
        lines = np.arange(-30, 70)
        z = (lines - points[:, axis, None]) / (WIDTH / 2)
        n, k = np.nonzero(abs(z) < 1)
        entries = np.exp(BETA * (np.sqrt(1 - z[n, k] ** 2) - 1))
        return scipy.sparse.csr_array((entries, (n, lines[k] % grid.shape[axis])))

    wanted = weights(0).T @ scipy.sparse.diags_array(values) @ weights(1)
    np.testing.assert_allclose(grid, wanted.toarray(), 1e-10, 1e-10)

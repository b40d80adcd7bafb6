"""Precompiled kernels on a real GPU, beside NumPy, and beside Triton's own launches."""

import importlib

import numpy as np
import pytest

import gpubuild as gb

pytestmark = pytest.mark.long
random = np.random.default_rng(0)


@pytest.fixture
def kernels(cuda, site, monkeypatch, tmp_path):
    monkeypatch.setenv("GPUBUILD_CACHE", str(tmp_path))

    def kernels(package):
        monkeypatch.syspath_prepend(site(package))
        return importlib.import_module(f"{package}.kernels")

    return kernels


def normal(*shape, dtype=np.float16):
    return random.standard_normal(shape).astype(dtype)


@pytest.mark.parametrize(("start", "n"), [(0, 4096), (0, 4001), (1, 4000)])
def test_element_wise_and_rows(kernels, cuda, start, n):
    k = kernels("nvidia_only")
    x, y = normal(2, 4100, dtype=np.float32)
    out = cuda.zeros(4100, np.float32)
    k.axpy[(4,)](cuda.to_device(x)[start:], y, out, 2.0, n, BLOCK=1024)
    assert (out.to_numpy() == np.pad(2 * x[start:][:n] + y[:n], (0, 4100 - n))).all()

    wide, out = normal(8, 4112, dtype=np.float32), np.zeros((8, n), np.float32)
    k.softmax[(8,)](cuda.to_device(wide)[:, start : start + n], out, 4112, n, num_warps=8)
    powers = np.exp(wide[:, start : start + n].astype(float))
    np.testing.assert_allclose(out, powers / powers.sum(1, keepdims=True), rtol=1e-4)

    x, gain, out = normal(8, n), normal(n), np.zeros((8, n), np.float16)
    exact = x.astype(float)
    normed = (exact - exact.mean(1, keepdims=True)) / np.sqrt(exact.var(1, keepdims=True) + 1e-5)
    for bias in (None, normal(n)):
        k.layer_norm[(8,)](x, gain, bias, out, n, 1e-5, BLOCK=4096, num_warps=8)
        np.testing.assert_allclose(out, normed * gain + (0 if bias is None else bias), atol=0.02)


@pytest.mark.parametrize(
    ("m", "n", "layout"),
    [(256, 128, ""), (77, 128, ""), (77, 128, "b"), (256, 128, "a"), (77, 51, ""), (77, 51, "ab")],
)
def test_an_autotuned_product_in_each_layout(kernels, cuda, m, n, layout):
    a, b, c = normal(m, 96), normal(96, n), np.zeros((m, n), np.float16)
    views, strides = [], []
    for name, array in (("a", a), ("b", b)):
        views.append(cuda.to_device(array.T.copy()).T if name in layout else cuda.to_device(array))
        strides += (1, len(array)) if name in layout else (array.shape[1], 1)
    launch = kernels("nvidia_only").matmul[lambda at: (-(-m // at["BM"]), -(-n // at["BN"]))]
    launch(*views, c, m, n, 96, *strides, n, 1)
    np.testing.assert_allclose(c, a.astype(float) @ b.astype(float), atol=0.03)


@pytest.mark.parametrize("n", [256, 100])
def test_attention(kernels, n):
    (q, k, v), out = normal(3, 2, n, 64), np.zeros((2, n, 64), np.float16)
    launch = kernels("nvidia_only").attention[-(-n // 64), 2]
    launch(q, k, v, out, 0.125, n, n * 64, 64, 1, D=64, BM=64, BN=64, CAUSAL=True)
    weights = np.tril(np.exp(q.astype(float) @ k.astype(float).transpose(0, 2, 1) * 0.125))
    np.testing.assert_allclose(out, weights / weights.sum(2, keepdims=True) @ v, atol=0.01)


def test_constants_hooks_clusters_and_descriptors(kernels, cuda):
    k, out = kernels("corners"), np.zeros(1, np.int64)
    for arguments, expected in [
        ((2**40, False, k.tl.int64), 3 * 2**40),
        ((7, True, k.tl.int64), 7),
        ((100, False, k.tl.int8, "negated"), -44),
    ]:
        k.numbers[(1,)](out, *arguments)
        assert out[0] == expected
    x, total, calls = map(cuda.to_device, map(np.int32, (range(5000), [9], [0])))
    k.add_up[lambda at: (-(-5000 // at["BLOCK"]),)](x, total, calls, 5000)
    for add in k.adders:
        add[(1,)](calls)
    assert (total.to_numpy()[0], calls.to_numpy()[0]) == (sum(range(5000)), 13)
    x, y = normal(2, 40, 32, dtype=np.float32)
    k.doubled_by_descriptor[(3,)](x, y, 40)
    assert (y == 2 * x).all()
    if "sm_90" in cuda.description:
        k.count_in_clusters[(3,)](counted := np.zeros(1536, np.int32), num_ctas=2)
        assert (counted == np.arange(1536)).all()


def test_tensors_give_tritons_own_bits_on_their_stream_and_in_a_graph(kernels):
    torch, k = pytest.importorskip("torch"), kernels("nvidia_only")
    x, y = torch.randn(2, 4096, device="cuda", dtype=torch.bfloat16)
    wide = torch.randn(8, 2000, device="cuda")[:, 16:1016]
    outs = []
    for axpy, softmax in ((k.axpy.fn, k.softmax.fn), (k.axpy, k.softmax)):
        first, second = torch.zeros_like(x), torch.zeros(8, 1000, device="cuda")
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            for _ in range(4):
                axpy[(4,)](x, y, first, 0.3, 4096, BLOCK=1024)
                softmax[(8,)](wide, second, 2000, 1000, num_warps=8)
        torch.cuda.synchronize()
        outs.append((first, second))
    assert all(torch.equal(*pair) for pair in zip(*outs, strict=True))
    graph, replayed = torch.cuda.CUDAGraph(), torch.zeros(8, 1000, device="cuda")
    with torch.cuda.graph(graph):
        k.softmax[(8,)](wide, replayed, 2000, 1000, num_warps=8)
    assert not replayed.any()
    graph.replay()
    assert torch.equal(replayed, outs[0][1])


def test_a_wmma_product_and_a_cub_sort(cuda, site):
    built = gb.load(site("nvidia_only") / "nvidia_only")
    (a, b), c = normal(2, 128, 128), np.zeros((128, 128), np.float32)
    built["wmma_product"][(2, 2), 128](a, b, c, 128)
    np.testing.assert_allclose(c, a.astype(float) @ b.astype(float), atol=1e-3)
    keys, ordered = random.integers(-(2**31), 2**31, (2, 3, 1024), np.int32)
    built["block_sort"][3, 128](keys, ordered)
    assert (ordered == np.sort(keys)).all()


def test_inline_ptx_structs_libcudacxx_grid_barriers_and_clusters(cuda, site):
    built = gb.load(site("corners") / "corners")
    values, out = np.arange(64, dtype=np.float32), np.zeros((32, 2), np.float32)
    built["weigh"][1, 32](True, (2, (0.5, 4.0), values), out, 1.0)
    assert (out == (values[::2, None] + 1) * [0.5, -4.0]).all()
    built["reverse_bits<unsigned int>"][1, 2](words := np.uint32([1, 6]))
    built["reverse_bits<unsigned long long>"][1, 1](wide := np.uint64([1]))
    assert [*words, *wide] == [2**31, 6 << 28, 2**63]
    built["count"][5, 64](total := np.zeros(1, np.int32))
    assert total[0] == 320
    x, y = np.zeros((2, 64), np.int32)
    built["rotate_blocks"][64, 32](x, y)
    assert (y == np.roll(np.arange(64) * 10, -1)).all()
    with pytest.raises(gb.LaunchError, match="barrier for the whole grid"):
        built["rotate_blocks"][10**6, 32](x, y)
    if "sm_90" in cuda.description:
        built["swap_in_cluster"][64, 1, None, 4](y)
        assert (y == np.arange(64) ^ 1).all()

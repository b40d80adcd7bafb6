"""Textures and surfaces, against the formulas of the CUDA programming guide."""

import itertools

import numpy as np
import pytest

import gpubuild as gb
from cuda_frontend.projects import compiled

SOURCE = """
texture<uchar2, 1, cudaReadModeNormalizedFloat> pairs;
__global__ void planes(cudaTextureObject_t t, const float2* at, float* out) {
    out[threadIdx.x] = tex2D<float>(t, at[threadIdx.x].x, at[threadIdx.x].y);
}
__global__ void others(cudaTextureObject_t box, cudaSurfaceObject_t s, float* out) {
    float2 pair = tex1Dfetch(pairs, 1);
    float4 four = tex2Dgather<float4>(box, 1, 1);
    float all[] = {pair.y, tex1Dfetch(pairs, 2).x, tex3D<float>(box, 1, 1, 1), four.x, four.z,
                   tex2DLayered<float>(box, 1.5f, .5f, 9), texCubemap<float>(box, .5f, -1, .5f)};
    for (int k = 0; k < 7; k++) out[k] = all[k];
    surf2Dwrite(short(surf2Dread<short>(s, 20, 0, cudaBoundaryModeClamp) + 1), s, 2 * out[7], 1);
}
"""


@pytest.fixture
def kernels(every_device, tmp_path_factory):
    return compiled(tmp_path_factory, SOURCE, every_device._backend)


def sampled(image, points, address, is_linear):
    """By padding the image, so that no index is outside it."""
    modes = {"clamp": "edge", "wrap": "wrap", "mirror": "symmetric", "border": "constant"}
    padded = np.pad(image, 16, modes[address])
    places = points * image.shape[::-1] + 16 - 0.5 * is_linear
    (x, y), (a, b) = np.floor(places).astype(int).T, np.round(places % 1 * 256).T / 256 * is_linear
    top, bottom = ((1 - a) * padded[row, x] + a * padded[row, x + 1] for row in (y, y + 1))
    return (1 - b) * top + b * bottom


def test_addressing_and_filtering(kernels):
    rng = np.random.default_rng(0)
    image = rng.random((4, 8), np.float32)
    points = (rng.integers(-1024, 2048, (64, 2)) / 1024).astype(np.float32)
    for address, how in itertools.product(
        ("clamp", "wrap", "mirror", "border"), ("point", "linear")
    ):
        t = gb.texture(image, address=address, filter=how, normalized_coordinates=True)
        kernels["planes"][1, 64](t, points, out := np.zeros(64, np.float32))
        assert out == pytest.approx(sampled(image, points, address, how == "linear"), abs=1e-6)


def test_formats_shapes_references_and_surfaces(kernels, every_device):
    box = gb.texture(np.arange(24, dtype=np.float16).reshape(6, 2, 2), filter="linear")
    pairs = gb.texture(np.uint8([[1, 2], [3, 51]]), channels=2, normalized_values=True)
    pixels = every_device.to_device(np.int16([[1, 2, 3], [4, 5, 6]]))
    kernels["others"][1, 1](box, gb.texture(pixels), out := np.ones(8, np.float32), pairs=pairs)
    assert out[:7] == pytest.approx([0.2, 0, 3.5, 2, 1, 21, 13])
    assert pixels.to_numpy().tolist() == [[1, 2, 3], [4, 4, 6]]
    with pytest.raises(gb.KernelError, match="outside its array"):
        kernels["others"][1, 1](box, gb.texture(pixels), np.full(8, 3, np.float32), pairs)


def test_what_cannot_be_a_texture():
    for array, how, wanted in [
        (np.zeros(3), {}, "up to 32 bits"),
        (np.zeros((3, 3), "f4").T, {}, "contiguous"),
        (np.zeros(3, "i4"), {"filter": "linear"}, "to filter"),
        (np.zeros((3, 3), "f4"), {"channels": 4}, "last axis"),
    ]:
        with pytest.raises(gb.ArgumentError, match=wanted):
            gb.texture(array, **how)

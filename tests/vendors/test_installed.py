"""A built package on other vendors' devices: which is chosen, what is left out, and in workers."""

import os
import re
import subprocess
import sys
import textwrap

import pytest

PYPROJECT = """
[project]
name = "scaling"
version = "1"

[tool.gpubuild]
backends = ["cpu", "opencl", "wgsl"]
"""

KERNELS = """
import numpy as np
import gpubuild as gb

@gb.kernel
def scale(a: gb.f32, x: gb.Array2D[gb.f32]) -> None:
    for i, j in gb.forall(x.shape[0], x.shape[1]):
        x[i, j] *= a

@gb.kernel
def publish(x: gb.Array[int]) -> None:
    x[0] = 1
    gb.fence()
    x[1] = 2

def scaled(block, kernel):
    block = block.copy()
    kernel(3.0, block)
    return block
"""

PRELUDE = """
import multiprocessing, os, sys
import numpy as np
import gpubuild as gb
from scaling.kernels import scale, scaled

x = np.arange(600, dtype=np.float32).reshape(20, 30)
"""


def _build(root, settings=""):
    (root / "scaling").mkdir(exist_ok=True)
    (root / "pyproject.toml").write_text(PYPROJECT + settings)
    (root / "scaling/__init__.py").touch()
    (root / "scaling/kernels.py").write_text(KERNELS)
    command = [sys.executable, "-m", "gpubuild", "build", root]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Runs a script beside the built package, with no compiling allowed."""
    root = tmp_path_factory.mktemp("scaling")
    built = _build(root, 'optional-backends = ["wgsl"]')
    assert built.returncode == 0, built.stderr

    def run_script(text):
        body = textwrap.indent(textwrap.dedent(text), "    ")
        (root / "script.py").write_text(f'{PRELUDE}\nif __name__ == "__main__":{body}')
        environment = os.environ | {"GPUBUILD_JIT": "0"}
        command = [sys.executable, root / "script.py"]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=240)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run_script


def test_a_fence_is_refused_at_its_line(tmp_path):
    built = _build(tmp_path)
    assert built.returncode == 1
    wanted = r"kernels\.py:13:5: error: the wgsl backend does not support fences.*optional-backends"
    assert re.search(wanted, built.stderr, re.DOTALL)


@pytest.mark.long
def test_a_refused_kernel_is_left_out_for_that_backend_alone(run, opencl, vulkan):
    output = run("""
        for name in ("opencl", "wgpu"):
            os.environ["GPUBUILD_DEVICE"] = name
            assert (scaled(x, scale) == 3 * x).all()
            try:
                gb.load("scaling")["publish"][1, 1](flags := np.zeros(2, np.int32))
                print(name, flags)
            except gb.ArtifactError as error:
                print(name, error)
    """)
    assert re.match(r"opencl \[1 2\]\nwgpu .*publish is not built for wgpu:0: .*fences", output)


def test_a_real_gpu_is_preferred_to_the_cpu_and_a_software_one_is_not(run, opencl, vulkan):
    output = run("""
        del os.environ["GPUBUILD_DEVICE"]
        from gpubuild_runtime._device.discovery import preferred_devices
        for kinds in ([], ["wgpu"], ["opencl", "wgpu"]):
            for kind in ("opencl", "wgpu"):
                gb.device(kind)._processor.is_gpu = kind in kinds
            print(next(preferred_devices(scale._backends())))
        assert (scaled(x, scale) == 3 * x).all()
        print(scale._default_device())
    """)
    assert output.split() == ["cpu", "wgpu:0", "opencl:0", "opencl:0"]
    assert opencl._processor.is_gpu == ("Portable Computing" not in opencl.description)
    assert vulkan._processor.is_gpu == ("llvmpipe" not in vulkan.description)


def test_a_missing_extra_is_named(run):
    output = run("""
        sys.modules["pyopencl"] = sys.modules["wgpu"] = None
        for name in ("opencl", "wgpu"):
            try:
                gb.device(name)
            except gb.LaunchError as error:
                print(error)
    """)
    assert re.fullmatch(r".*install gpubuild\[opencl\]\n.*install gpubuild\[wgpu\]\n", output)


@pytest.mark.long
def test_spawned_workers_run_a_kernel_and_forked_ones_say_why_not(run, each_backend):
    output = run("""
        assert (scaled(x, scale) == 3 * x).all()
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            assert (pool.apply(scaled, (x, scale)) == 3 * x).all()
        with multiprocessing.get_context("fork").Pool(1) as pool:
            try:
                pool.apply_async(scaled, (x, scale)).get(60)
            except gb.LaunchError as error:
                print(error)
    """)
    assert 'get_context("spawn")' in output


@pytest.mark.long
def test_map_blocks_on_a_dask_cluster(run, opencl):
    pytest.importorskip("distributed", reason="needs dask[array,distributed]")
    run("""
        import dask.array as da
        from distributed import Client, LocalCluster

        options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 2}
        with LocalCluster(n_workers=2, **options) as cluster, Client(cluster):
            blocks = da.from_array(x, chunks=(5, 10))
            assert (blocks.map_blocks(scaled, scale, dtype=x.dtype).compute() == 3 * x).all()
    """)


def test_an_opengl_that_is_too_old_is_not_offered(run, gl, monkeypatch):
    if "llvmpipe" not in gl.description:
        pytest.skip("needs Mesa, which can pretend to be older")
    monkeypatch.setenv("MESA_GL_VERSION_OVERRIDE", "3.3")
    monkeypatch.setenv("MESA_GLES_VERSION_OVERRIDE", "3.0")
    assert "OpenGL" not in run("\nprint(gb.devices())")

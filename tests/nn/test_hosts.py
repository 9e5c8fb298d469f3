"""Prediction inside other people's processes."""

import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch

import lightning_attnsent
from lightning_attnsent import Predictor

CHECKPOINT = Path(__file__).parents[1] / "fixtures/format1.ckpt"
TEXTS = [f"the food was {'very ' * (i % 50)}good" for i in range(600)]
TWO_THREADS = {"OMP_NUM_THREADS": "2", "MKL_NUM_THREADS": "2"}
LOAD = f"""
import numpy as np, torch
from lightning_attnsent import Predictor
texts = {TEXTS!r}
predictor = Predictor.load({str(CHECKPOINT)!r})
"""
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="about fork, GNU OpenMP or glibc")


@pytest.fixture
def package_copy(tmp_path):
    """A copy without caches, which the `python` fixture imports in place of the package."""
    source, ignore = Path(lightning_attnsent.__file__).parent, shutil.ignore_patterns("__pycache__")
    return shutil.copytree(source, tmp_path / source.name, ignore=ignore)


@on_linux
def test_forked_workers_predict_whether_or_not_the_parent_has(python):
    program = """
import multiprocessing, joblib

multiprocessing.set_start_method("fork")

def work(_):
    torch.ones(2**20).sum()  # on PyTorch's own threads
    return predictor.probabilities(texts)

def in_a_pool():
    with multiprocessing.Pool(1) as pool:
        assert pool.apply(torch.get_num_threads) == 2
        return pool.map_async(work, [0]).get(timeout=200)

torch.ones(2**20).sum()
found = in_a_pool()
expected = work(0)
found += in_a_pool()
found += torch.utils.data.DataLoader(
    [0], num_workers=1, collate_fn=work, multiprocessing_context="fork", timeout=200
)
found += joblib.Parallel(2, backend="multiprocessing", timeout=200)([joblib.delayed(work)(0)])
found += [work(0)]
print(len(found), np.abs(np.array(found) - expected).max())
"""
    count, error = python("-c", LOAD + program, env=os.environ | TWO_THREADS).stdout.split()
    assert count == "5" and float(error) < 1e-6


def test_many_threads_predict_at_once():
    predictor = Predictor.load(CHECKPOINT)
    expected = predictor.probabilities(TEXTS)
    torch.set_num_threads(2)
    try:
        with ThreadPoolExecutor(6) as pool:
            found = list(pool.map(lambda i: predictor.probabilities(TEXTS[i::12]), range(12)))
    finally:
        torch.set_num_threads(1)
    for i, part in enumerate(found):
        np.testing.assert_allclose(part, expected[i::12], atol=1e-6)


@on_linux
def test_predicting_leaves_thread_counts_and_the_allocator_alone(python):
    program = """
import ctypes, numba
from lightning_attnsent.nn.kernels import tune_process

class Usage(ctypes.Structure):
    _fields_ = [(name, ctypes.c_int) for name in ["a", "b", "c", "mapped", *"efghij"]]

def large_blocks_are_mapped():
    mallinfo = ctypes.CDLL(None).mallinfo
    mallinfo.restype = Usage
    before, block = mallinfo().mapped, np.empty(100 << 20, np.uint8)
    return mallinfo().mapped > before

predictor.predict(texts)
print(torch.get_num_threads(), numba.get_num_threads(), large_blocks_are_mapped())
tune_process()
print(large_blocks_are_mapped())
"""
    environment = os.environ | TWO_THREADS | {"NUMBA_NUM_THREADS": "3"}
    assert python("-c", LOAD + program, env=environment).stdout.split() == [
        *("2", "3", "True"),
        "False",
    ]


def test_predicts_with_nowhere_to_cache_and_no_vector_extension(python, package_copy):
    """Permissions do not stop the root user, but a file in a folder's place does."""
    blocked = package_copy / "nn/kernels/__pycache__"
    blocked.touch()
    program = f"""
stock = Predictor.load({str(CHECKPOINT)!r}, fast=False).probabilities(texts)
error = np.abs(predictor.probabilities(texts) - stock).max()
from lightning_attnsent.nn.kernels import matmul
print(error, matmul.COLUMNS, matmul.__file__)
"""
    folders = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))
    environment = os.environ | folders | {"NUMBA_CPU_NAME": "generic"}
    error, columns, file = python("-c", LOAD + program, env=environment).stdout.split(maxsplit=2)
    assert float(error) < 1e-5 and columns == "16" and file.startswith(str(package_copy))


def test_an_edit_to_a_function_that_a_kernel_calls_is_noticed(python, package_copy):
    """The program also poses as macOS, where Numba must not load a second OpenMP library."""
    (package_copy.parent / "program.py").write_text("""
import sys, numba, numpy as np, torch
real, sys.platform = sys.platform, "darwin"
from lightning_attnsent.nn.kernels.runtime import Kernel
sys.platform = real
from lightning_attnsent.nn.kernels.cells import flush

@Kernel
def kernel(task, tasks, values):
    values[task] = flush(values[task])
    return True

values = np.full(2, 0.5, np.float32)
kernel(2, values)
print(values.sum(), numba.threading_layer())
""")
    environment = os.environ | TWO_THREADS | {"NUMBA_NUM_THREADS": "2"}
    assert python("program.py", env=environment).stdout.split() == ["1.0", "workqueue"]
    cells = package_copy / "nn/kernels/cells.py"
    cells.write_text(cells.read_text("utf-8").replace("1e-20", "1"), "utf-8")
    assert python("program.py", env=environment).stdout.split() == ["0.0", "workqueue"]


def test_a_later_process_compiles_nothing(python):
    Predictor.load(CHECKPOINT).predict(TEXTS)
    program = """
from numba.core import event
with event.install_recorder("numba:run_pass") as recorder:
    predictor.predict(texts)
print(len(recorder.buffer))
"""
    assert python("-c", LOAD + program).stdout.strip() == "0"

"""Input past a limit is refused before it can eat the machine, under a cap on memory and time."""

import subprocess
import sys

import pytest

resource = pytest.importorskip("resource")

PROGRAM = """
import resource
import numpy as np, pandas as pd, scipy.sparse
from gpuboost import *
from gpuboost.backend import memory

memory.MACHINE_BYTES = 2**34
column = np.arange(10.0**6)[:, None]
counts, endless = np.arange(10**6), np.broadcast_to(np.float32(1), (2**31, 2**21))
shops = pd.DataFrame({{"shop": pd.Categorical(counts % 50)}})
pages = int(open("/proc/self/statm").read().split()[0])
resource.setrlimit(resource.RLIMIT_AS, [pages * resource.getpagesize() + 2**30] * 2)
resource.setrlimit(resource.RLIMIT_CPU, [60, 60])
for call in {calls}:
    try:
        eval(call)
    except (ValueError, MemoryError) as error:
        print(str(error).splitlines()[0])
    else:
        print("accepted")
"""
CLASSIFIERS = "GPUBoost", "SnapBoost", "NNBoost", "DeepGBoost", "NewtonTree"
REFUSALS = {
    **{f"{name}Classifier().fit(column, counts / 7)": "continuous" for name in CLASSIFIERS},
    **{f"{name}Classifier().fit(column, counts)": "limit is 2,000" for name in CLASSIFIERS},
    "GPUBoostClassifier().fit(column[:2500], counts[:2500] % 1500)": "1,500 classes in only 2,500",
    "GPUBoostClassifier(n_jobs=1).fit(column, counts % 1999)": "rows times classes",
    "SnapBoostClassifier(n_jobs=1).fit(column, counts % 1999)": "rows times classes",
    "SnapBoostClassifier().fit(shops, counts % 1999)": "rows times classes",
    "SnapBoostClassifier().fit(column[:300000], counts[:300000] % 1999)": "rows times classes",
    "DeepGBoostRegressor(n_trees=10**7).fit(column, counts)": "the machine has 16.0 GiB",
    "GPUBoostRegressor().fit(endless[:, :1], endless[:, 0])": "2,147,483,648 rows",
    "GPUBoostRegressor().fit(endless[:9], counts[:9])": "2,097,152 columns",
    "DeepGBoostRegressor().fit(scipy.sparse.eye(10**6), counts)": "has to be made dense",
    "GPUBoostRegressor(n_bags=10**6).fit(column, counts)": "n_bags",
    "SnapBoostRegressor(max_max_depth=10**9).fit(column, counts)": "from 1 to 1000",
    "SnapBoostRegressor(n_components=10**6).fit(column, counts)": "from 1 to 10000",
    "SnapBoostKernelRidgeRegressor().fit(column, counts)": "20,000",
}


@pytest.fixture(scope="module")
def answers():
    if sys.platform != "linux":
        pytest.skip("the cap on memory needs Linux")
    program = PROGRAM.format(calls=[*REFUSALS])
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return dict(zip(REFUSALS, done.stdout.splitlines(), strict=True))


@pytest.mark.parametrize("call", REFUSALS)
def test_it_is_refused_with_the_cause(answers, call):
    assert REFUSALS[call] in answers[call]

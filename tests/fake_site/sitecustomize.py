"""With this directory on PYTHONPATH, every new Python process has the fake GPU libraries."""

import sys
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import SimpleNamespace

sys.path.insert(0, str(Path(__file__).parents[1]))

from fake_cuda import FakeDriver
from fake_tensorrt import create_fake_tensorrt

driver = FakeDriver()
driver.name = "Fake GPU"
sys.modules["tensorrt"] = create_fake_tensorrt("8.5.2.2", driver)[0]
sys.modules["pycuda.driver"] = driver.create_pycuda_module()
sys.modules["pycuda"] = SimpleNamespace(
    driver=sys.modules["pycuda.driver"], __spec__=ModuleSpec("pycuda", None)
)
sys.modules["cuda.cuda"] = driver.create_cuda_python_module(is_recent=False)
sys.modules["cuda.bindings.driver"] = None

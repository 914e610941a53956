"""`make demo`, which runs a trained ResNet-50."""

import os
import re

import timm
from cli_support import run_example
from torch_support import pretrained


def test_on_the_cpu_it_matches_pytorch_and_sees_a_cat():
    pretrained(timm.create_model, "resnet50.a1_in1k", pretrained=True)
    printed = run_example("demo.py", env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})
    assert float(re.search(r"Error against FP32 PyTorch: (\S+)", printed)[1]) <= 1e-4
    assert "cat" in re.search(r"% +(.*)", printed)[1]

"""Dockerfile.l4t and requirements-jetson.txt."""

import re

from helpers import ROOT


def test_image_pins_versions_and_builds_without_importing_tensorrt():
    text = (ROOT / "Dockerfile.l4t").read_text().replace("\\\n", " ")
    steps = [line for line in text.splitlines() if line.startswith("RUN")]
    assert re.search(r"^FROM .*l4t-jetpack:r35\.4\.1$", text, re.MULTILINE) and steps
    assert not any(
        re.search(r"import |edge-tracker (build|doctor|verify)|opencv-python", step)
        for step in steps
    )
    pins = [
        line
        for line in (ROOT / "requirements-jetson.txt").read_text().splitlines()
        if line[:1].isalpha()
    ]
    assert pins and all("==" in pin and "opencv" not in pin for pin in pins)

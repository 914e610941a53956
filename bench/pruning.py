"""Prunes a pretrained ResNet-50 on every fifth photo of a folder, and compares it with the original on the others."""

import argparse
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch

import burnish

from .accuracy import load_network, load_photos
from .measure import relative_error
from .networks import PRUNED_WIDTHS

VARIANTS: dict[str, dict[str, Any]] = {
    "10": {"share": 0.1},
    "30": {"share": 0.3},
    "50": {"share": 0.5},
    "2:4": {"sparsity": "2:4"},
}


def outputs(model: Path, photos: torch.Tensor) -> torch.Tensor:
    engine = burnish.build(model, precision="fp32", progress=False)
    return torch.cat([engine(photo) for photo in photos.split(1)])


@torch.no_grad()
def main() -> int:
    parser = argparse.ArgumentParser("python -m bench.pruning", description=__doc__)
    add = parser.add_argument
    add("photos", type=Path, help="a folder of JPEG files, searched recursively")
    add("--weights", type=Path, help="a safetensors file to use instead of downloading")
    add("--save-widths", action="store_true", help="keep the layers' widths, for the benchmark's pruned rows")
    options = parser.parse_args()

    paths = sorted(options.photos.rglob("*.jpg"))
    if len(paths) < 10:
        parser.error(f"{options.photos} has fewer than 10 photos")
    network = load_network("resnet50.a1_in1k", options.weights)
    calibration = load_photos(paths[::5], network)
    photos = load_photos([path for index, path in enumerate(paths) if index % 5], network)

    widths = {}
    with tempfile.TemporaryDirectory() as folder:
        model, pruned = Path(folder, "model.onnx"), Path(folder, "pruned.onnx")
        torch.onnx.export(network, (photos[:1],), model, verbose=False)
        expected = outputs(model, photos)
        print(f"Calibrated on {len(calibration)} photos, and judged on {len(photos)}\n")
        print("| Pruned by | GFLOP | Weights, MB | Same top-1 class | Error |\n|---|--:|--:|--:|--:|")
        for name, variant in VARIANTS.items():
            report = burnish.prune(model, pruned, calibration=calibration, progress=False, **variant)
            found = outputs(pruned, photos)
            same = (found.argmax(1) == expected.argmax(1)).double().mean()
            print(
                f"| {name}{'%' * ('share' in variant)} | {report.operations_after / 1e9:.2f} "
                f"| {report.bytes_after / 1e6:.1f} | {same:.2%} | {relative_error(found, expected):.3f} |",
                flush=True,
            )
            if "share" in variant:
                widths[name] = {layer.layer: layer.filters_after for layer in report.layers}
    print(f"\nThe original has {report.operations_before / 1e9:.2f} GFLOP and {report.bytes_before / 1e6:.1f} MB")
    if options.save_widths:
        by_layer = (
            f'  "{layer}": {json.dumps({name: each[layer] for name, each in widths.items()})}' for layer in widths["10"]
        )
        PRUNED_WIDTHS.write_text("{\n" + ",\n".join(by_layer) + "\n}\n")
    return 0


if __name__ == "__main__":
    sys.exit(main())

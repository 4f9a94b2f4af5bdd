"""The default method's time, against one plain pass of its encoder. Usage: python benchmarks/chain.py VOC_FOLDER"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import timm
import torch
from PIL import Image
from torchvision.transforms import functional

from incseg.runtime import choose_runtime
from incseg.splits import load_split


def plain_pass(images: list[Path]) -> float:
    """Seconds from files to features, at the size and precision that incseg uses; loading the model is not counted."""
    runtime = choose_runtime()
    encoder = timm.create_model("vit_small_patch14_dinov2.lvd142m", pretrained=True, dynamic_img_size=True)
    encoder.eval().to(runtime.device)
    started = time.perf_counter()
    with torch.inference_mode(), runtime.autocast():
        for path in images:
            image = Image.open(path).convert("RGB")
            image = image.resize([round(side / 14) * 14 for side in image.size])
            pixels = functional.normalize(functional.to_tensor(image), (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
            encoder.forward_features(pixels[None].to(runtime.device)).cpu()
    return time.perf_counter() - started


def main(data: Path, folder: Path) -> None:
    def timed(command: str) -> float:
        started = time.perf_counter()
        environment = os.environ | {"INCSEG_CACHE": str(folder / "cache")}
        arguments = [sys.executable, "-m", "incseg", *command.split()]
        subprocess.run(arguments, cwd=folder, env=environment, check=True, capture_output=True)
        return time.perf_counter() - started

    (folder / "data").symlink_to(data.resolve())
    chain = [timed("split data --scenario 15-1 --protocol overlapped"), timed("train-base --split split.json")]
    chain += [timed(f"increment --from m{step}.pt") for step in range(5)]
    warm = timed("increment --from m4.pt --no-eval --out again.pt")
    dataset = load_split(folder / "split.json").data
    plain = plain_pass([dataset.root / sample.image for sample in dataset.samples.values()])

    miou = json.loads((folder / "m5.json").read_text())["miou"]
    parts = " + ".join(f"{seconds:.1f}" for seconds in chain)
    print(f"One plain pass over {len(dataset.samples)} images: {plain:.1f} s")
    print(f"15-1, cold cache, scored after each step: {parts} = {sum(chain):.1f} s, {sum(chain) / plain:.2f} passes")
    print(f"One increment --no-eval, warm cache: {warm:.1f} s, {warm / plain:.3f} passes")
    print(f"mIoU after the last step: {miou:.1f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]), Path(scratch))

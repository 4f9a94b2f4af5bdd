"""The validation images of data that brings none. Changing this rule changes users' scores."""

import re
from collections import Counter, defaultdict

from incseg.data.dataset import Sample
from incseg.data.folder import stem

SHARE = 0.2
ROBOFLOW_COPY = re.compile(r"\.rf\.\w+$")
AUGMENTED_COPY = re.compile(
    r"(?:[ _-]+(?:aug|augmented|copy|[hv]?flip|flipped|mirror|mirrored|rot|rotated?)(?:[ _-]?\(?\d+\)?)?)+$", re.I
)
# As CVAT, Roboflow and most scripts name them: frame_000012, clip_mp4-12_jpg.
VIDEO_FRAME = re.compile(r"(.*(?:frame|[._](?:mp4|mov|avi|mkv|webm))[ _.-]*)(\d+)(?:_(?:jpe?g|png))?", re.I)
STRETCHES = 10  # of a video; only the frames at their ends have neighbours on the other side


def draw_holdout(samples: dict[str, Sample]) -> tuple[str, ...]:
    """About a fifth of each class's images, rarest class first. No class loses its last training image."""
    groups = _groups(samples)
    group_classes = [Counter(position for name in group for position in samples[name].classes) for group in groups]
    groups_with: dict[int, list[int]] = defaultdict(list)
    total: Counter[int] = Counter()
    for index, classes in enumerate(group_classes):
        total.update(classes)
        for position in classes:
            groups_with[position].append(index)

    held: set[int] = set()
    held_images: Counter[int] = Counter()
    for position in sorted(total, key=lambda position: (total[position], groups_with[position])):
        for index in groups_with[position]:
            if held_images[position] >= max(1, round(SHARE * total[position])):
                break
            classes = group_classes[index]
            if index not in held and all(held_images[other] + count < total[other] for other, count in classes.items()):
                held.add(index)
                held_images.update(classes)
    names = {name for index in held for name in groups[index]}
    return tuple(name for name in samples if name in names)


def _groups(samples: dict[str, Sample]) -> list[list[str]]:
    """Samples that show the same thing, by content or by name, shuffled by their content."""
    leaders: dict[str, str] = {}

    def leader(key: str) -> str:
        while leaders.setdefault(key, key) != key:
            leaders[key] = key = leaders[leaders[key]]
        return key

    originals = [AUGMENTED_COPY.sub("", ROBOFLOW_COPY.sub("", stem(sample.image))) for sample in samples.values()]
    stretches = _stretches(originals)
    for sample, original in zip(samples.values(), originals, strict=True):
        leaders[leader(f"/{stretches.get(original, original)}")] = leader(sample.image_digest)
    groups: dict[str, list[str]] = defaultdict(list)
    for name in sorted(samples, key=lambda name: samples[name].image_digest):
        groups[leader(samples[name].image_digest)].append(name)
    return list(groups.values())


def _stretches(names: list[str]) -> dict[str, str]:
    """For each name of a video's frame, the stretch of neighbouring frames that it belongs to."""
    videos: dict[str, set[tuple[int, str]]] = defaultdict(set)
    for match in filter(None, map(VIDEO_FRAME.fullmatch, names)):
        videos[match[1]].add((int(match[2]), match[0]))
    return {
        name: f"{video}/{position * STRETCHES // len(frames)}"
        for video, frames in videos.items()
        for position, (_, name) in enumerate(sorted(frames))
    }

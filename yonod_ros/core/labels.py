"""Class names: the paper's classes, the groups that scores are reported for, and matching of names."""

import functools
import re
import unicodedata
from collections.abc import Collection, Iterable

OTHERS_LABEL = "others"
PAPER_CLASSES = (
    "person", "table", "desk", "sofa_chair", "pillow", "box", "garbage_bin", "cabinet", "drawer", "shelf",
    "kitchen_counter", "kitchen_cabinet", "cpu", "bench", "file_cabinet", "whiteboard", "lamp", "endtable",
    "bookshelf", "coffee_table", "dresser", "paper", "printer", "monitor", "back_pack", "night_stand", "door",
    "picture", "ottoman", "stool", "outlet", "towel", "tray", "bag", "stove", "bathtub", "scanner", "cubby", "mirror",
    "bottle", "rack", "cup", "thermos", "island", "counter", "bowl", "plate", "organizer", "switch", "pen",
    "coffee_maker", "cart", "tv_stand", "poster", "soap_dispenser", "toy", "chair", "sofa", "plant", "bed",
    "dining_table", "toilet", "tv", "laptop", "mouse", "basket", "keyboard", "telephone", "microwave", "oven",
    "paper_towel_dispenser", "sink", "fridge", "book", "clock", "vase", "fire_extinguisher", "blinds", "podium",
    OTHERS_LABEL,
)  # fmt: skip

COCO_SYNONYMS = {
    "backpack": "back_pack",
    "cell_phone": "telephone",
    "couch": "sofa",
    "potted_plant": "plant",
    "refrigerator": "fridge",
}

_SUNRGBD10 = ("bed", "toilet", "night_stand", "bathtub", "chair", "dresser", "sofa", "table", "desk", "bookshelf")
_KITCHEN_CLASSES = ("kitchen_counter", "kitchen_cabinet", "garbage_bin", "microwave", "sink")
CLASS_GROUPS = {
    "SUNRGBD10": _SUNRGBD10,
    "SUNRGBD16": (*_SUNRGBD10, "sofa_chair", *_KITCHEN_CLASSES),
    "SUNRGBD79": tuple(name for name in PAPER_CLASSES if name != "toy"),
    "NYU15": (*_SUNRGBD10, *_KITCHEN_CLASSES),
    "COCO7": ("bed", "toilet", "chair", "sofa", "table", "microwave", "sink"),
}
MOVING_LABELS = frozenset({"person", "cat", "dog", "bird", "horse", "sheep", "cow"})  # normalized


@functools.lru_cache(4096)
def normalize_label(label: str) -> str:
    """Return a comparison key that is equal for `night_stand`, `Night Stand` and `night-stand`."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFC", label).strip().lower())


def map_class_names(class_names: Collection[str], model_labels: Iterable[str]) -> dict[str, str]:
    """Map each entry of `class_names` to the matching entry of `model_labels`.

    Matching ignores case and separators. A COCO synonym (`couch` for `sofa`) matches only if `class_names` does not
    contain the synonym itself. Unmatched names are omitted.
    """
    label_by_key = {normalize_label(label): label for label in model_labels}
    unclaimed_keys = label_by_key.keys() - set(map(normalize_label, class_names))
    synonyms = {name: label_by_key[coco] for coco, name in COCO_SYNONYMS.items() if coco in unclaimed_keys}
    label_by_key = synonyms | label_by_key
    return {name: label_by_key[key] for name in class_names if (key := normalize_label(name)) in label_by_key}

"""Opening several datasets, and mapping their classes to labels."""

import numpy as np
import pytest

from test_support.mixed_data import create_mixed_config, write_bedroom_dataset
from test_support.training import write_label_images
from yonod_ros.core.errors import InputError
from yonod_ros.core.frame import Modality
from yonod_ros.training.mixed.class_mapping import build_class_mapping
from yonod_ros.training.mixed.mixture import DatasetMixture


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("datasets")
    write_bedroom_dataset(root / "rgbd", {"bed": "sofa", "lamp": "lamp"})
    write_bedroom_dataset(root / "photos", {"bed": "couch", "lamp": "light", "pillow": "cushion"}, has_depth=False)
    return root


def test_mixture_collects_labels_across_synonyms_and_mappings(root):
    photos = {"path": "photos", "classes": {"cushion": "pillow", "light": []}}
    datasets = {"rgbd": {"path": "rgbd"}, "photos": photos, "disabled": {"path": "missing", "weight": 0}}
    mixture = DatasetMixture(create_mixed_config(root, datasets))
    assert (mixture.labels, len(mixture)) == (("sofa", "lamp", "pillow"), 6)
    annotated = [build_class_mapping(source, mixture.labels).is_annotated.tolist() for source in mixture.sources]
    assert annotated == [[True, True, False], [True, False, True]]


def test_mixture_counts_predicted_depth(root):
    datasets = {"photos": {"path": "photos"}, "rgbd": {"path": "rgbd"}}
    assert DatasetMixture(create_mixed_config(root, datasets)).list_indices_with(Modality.DHS) == [3, 4, 5]
    mixture = DatasetMixture(create_mixed_config(root, datasets, depth_predictor="predictor"))
    assert mixture.list_indices_with(Modality.DHS) == list(range(6))


def test_ambiguous_class_makes_its_labels_unknown(root):
    datasets = {"photos": {"path": "photos", "classes": {"cushion": ["pillow", "sofa"], "light": "lamp"}}}
    [source] = DatasetMixture(create_mixed_config(root, datasets)).sources
    mapping = build_class_mapping(source, ("sofa", "lamp", "pillow"))
    assert mapping.is_annotated.tolist() == [False, True, False]
    class_indices = np.array([source.class_names.index("couch"), source.class_names.index("cushion"), -1])
    assert mapping.get_class_scores(class_indices).tolist() == [[255, 0, 0], [0, 0, 0], [0, 0, 0]]


def test_synthesized_views_have_the_boxes_and_sensors_of_their_dataset(labeled_room, tmp_path):
    entry = {"path": str(labeled_room), "label_images": str(write_label_images(tmp_path)), "synthesized_views": 5}
    [source] = DatasetMixture(create_mixed_config(tmp_path, {"views": entry})).sources
    arrays = source.load_arrays()
    assert (arrays["color"].shape, arrays["depth"].shape) == ((5, 96, 128, 3), (5, 96, 128))
    assert arrays["sensors"].all()
    assert (arrays["class_indices"] == source.class_names.index("bed")).any(1).sum() >= 3
    assert len(np.unique(arrays["up"], axis=0)) == 5


@pytest.mark.parametrize(
    ("entry", "keys", "expected_message"),
    [
        ({"path": "photos", "classes": {"cushon": "pillow"}}, {}, "cushion"),
        ({"path": "photos", "classes": {"cushion": 3}}, {}, "classes.cushion must be a label"),
        ({"path": "photos", "weight": -1}, {}, "datasets.mine.weight"),
        ({"path": "photos", "weight": 0}, {}, "weight above 0"),
        ({"path": "photos", "synthesized_views": 5}, {}, "label_images"),
        ({}, {}, "needs path"),
        ({"path": "photos"}, {"inputs": ["dhs"]}, "no frame of datasets.mine"),
        ({"path": "photos"}, {"inputs": ["sffm"]}, "got sffm"),
        ({"path": "photos"}, {"simulated_share": 0.1}, "simulated_share"),
    ],
)
def test_mixture_rejects_invalid_config(root, entry, keys, expected_message):
    with pytest.raises(InputError, match=expected_message):
        DatasetMixture(create_mixed_config(root, {"mine": entry}, **keys))

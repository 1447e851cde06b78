"""scripts/add_people.py."""

from test_support.commands import load_script


def test_add_people_splits_group_box_and_skips_empty_rooms_and_pictures():
    def create_annotation(image, category, box):
        return {"image_id": image, "category_id": category, "bbox": box}

    group, single_person, picture = [0, 0, 100, 80], [200, 0, 40, 80], [300, 0, 60, 60]
    coco_json = {
        "categories": [{"id": 1, "name": "person"}, {"id": 2, "name": "picture"}],
        "images": [{"id": 1}, {"id": 2}],
        "annotations": [
            create_annotation(1, 1, group),
            create_annotation(1, 1, single_person),
            create_annotation(1, 2, picture),
        ],
    }
    teacher_boxes = [[0, 0, 45, 80], [50, 0, 50, 80], [400, 0, 30, 70]]
    merged = load_script("add_people")["add_people"](
        coco_json, lambda _: [*teacher_boxes, [202, 0, 40, 78], [310, 5, 20, 40]]
    )
    assert [
        (annotation["image_id"], annotation["bbox"], "labelled_by" in annotation)
        for annotation in merged["annotations"]
    ] == [
        (1, single_person, False),
        (1, picture, False),
        *((1, box, True) for box in teacher_boxes),
    ]

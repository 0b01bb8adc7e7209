import pytest

from edge_tracker import DataError
from edge_tracker.training.dataset import load_training_dataset


def test_load_training_dataset_includes_every_visible_object(dataset):
    assert dataset.count_instances() == [14, 1, 2]


def test_load_training_dataset_raises_for_invalid_data(tmp_path):
    with pytest.raises(DataError, match="No sequences or annotated"):
        load_training_dataset([tmp_path])
    (tmp_path / "annotations.json").write_text('{"images": [{"id": 1, "file_name": "a.jpg"}]}')
    with pytest.raises(DataError, match=r"a\.jpg"):
        load_training_dataset([tmp_path])
    (tmp_path / "annotations.json").write_text("[1, 2]")
    with pytest.raises(DataError, match="not in COCO format"):
        load_training_dataset([tmp_path])

import pytest
from typer.testing import CliRunner

from fcos_cli.main import app
from service.description import Description, Preprocessing
from tests.training.layouts import jpeg, voc_xml, write


@pytest.fixture
def check(tmp_path):
    Description(
        name="any",
        labels=("cat",),
        threshold=0.5,
        preprocessing=Preprocessing(canvases=((200, 100),), fill=(0, 0, 0)),
        precisions=("float32",),
        architecture={"first_range": 40},
    ).write(tmp_path)

    def run(boxes, *options):
        write(tmp_path / "data/a.xml", voc_xml("a", boxes))
        command = ["check", str(tmp_path / "data"), "--model", str(tmp_path), *options]
        result = CliRunner().invoke(app, command)
        return result, [" ".join(line.split()) for line in result.stdout.splitlines()]

    write(tmp_path / "data/a.jpg", jpeg())
    return run


def test_a_clean_dataset(check):
    result, lines = check([("[/cat]", 0, 0, 20, 20), ("dog", 100, 0, 200, 100)])
    assert result.exit_code == 0
    expected = {"train 1 0 2 1 0 1 0", "[/cat] 1", "and centre sampling 0.00%", "No problems."}
    assert expected <= set(lines)


def test_boxes_that_no_location_would_learn(check):
    # Locations sit at 4, 12, 20 and so on: none is in the first box, and the next two share one.
    _, lines = check([("gap", 5, 5, 11, 11), ("inner", 18, 18, 22, 22), ("outer", 17, 17, 23, 23)])
    assert "Boxes that no location would learn: 2 of 3" in lines
    assert lines[-2].endswith("a.jpg (gap, 6x6 on the canvas: it falls between locations)")
    assert lines[-1].endswith("(outer, 6x6 on the canvas: smaller boxes take its locations)")
    assert "and centre sampling 0.00%" not in lines


def test_every_problem_can_be_listed_with_its_file(check):
    boxes = [("cat", i, 0, i, 9) for i in range(25)]
    assert "and 5 more: --all lists them" in check(boxes)[1]
    assert sum("a.xml (cat at" in line for line in check(boxes, "--all")[1]) == 25


def test_an_unusable_image_fails_the_check(check, tmp_path):
    write(tmp_path / "data/a.jpg", jpeg()[:-200])
    result, lines = check([("cat", 0, 0, 20, 20)])
    assert "unreadable image: 1" in lines
    assert "can't be used" in str(result.exception)

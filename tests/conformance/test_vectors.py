import pytest

from conformance.samples import TRACES
from effectgate_conformance import vectors


@pytest.fixture
def file(tmp_path):
    vectors.write(tmp_path / "v.jsonl", iter(TRACES), source="test")
    return tmp_path / "v.jsonl"


def test_traces_come_back_as_written(file):
    assert vectors.read(file) == TRACES


def test_the_order_of_fields_does_not_change_the_file(file, tmp_path):
    turned = [[s._replace(command=dict(reversed(s.command.items()))) for s in t] for t in TRACES]
    vectors.write(tmp_path / "again.jsonl", turned, source="test")
    assert (tmp_path / "again.jsonl").read_bytes() == file.read_bytes()


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda lines: [], "line 1.*ends too soon"),
        (lambda lines: lines[:-1], "ends too soon"),
        (lambda lines: [*lines, "[]"], "counts fewer lines"),
        (lambda lines: [lines[0].replace('"version":1', '"version":2'), *lines[1:]], r"\$.version"),
        (lambda lines: [*lines[:-1], "[0,0]"], "three numbers"),
        (lambda lines: [*lines[:-1], "[0,99,0]"], "has that number"),
        (lambda lines: [*lines[:-1], "[0,-1,0]"], ">= 0"),
        (lambda lines: [lines[0], "garbage", *lines[2:]], "line 2"),
    ],
)
def test_a_damaged_file_is_refused(file, damage, words):
    file.write_text("\n".join(damage(file.read_text().splitlines())))
    with pytest.raises(vectors.BadVectors, match=words):
        vectors.read(file)

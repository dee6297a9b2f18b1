import pytest

from tokstat import TokstatError
from tokstat.atomic import new_folder


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(28, "No space left on device")])
def test_a_failed_run_keeps_the_old_folder_and_leaves_nothing_else(failure, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "old").write_text("old")
    with pytest.raises((KeyboardInterrupt, TokstatError)), new_folder(tmp_path / "out", force=True) as staging:
        (staging / "half").write_text("half")
        raise failure
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["old", "out"]


def test_a_folder_that_holds_an_input_is_never_replaced(tmp_path):
    (tmp_path / "corpus.txt").write_text("text")
    with (
        pytest.raises(TokstatError, match="would destroy the input"),
        new_folder(tmp_path, True, [tmp_path / "corpus.txt"]),
    ):
        pass

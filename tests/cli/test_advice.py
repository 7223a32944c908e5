from qscope import ROOT


def test_check_recognizes_a_lesson_file(qscope, tmp_path):
    (tmp_path / "mine.toml").write_bytes(next(ROOT.glob("assets/lessons/01-*.toml")).read_bytes())
    result = qscope("check mine.toml")
    assert result.exit_code == 0 and result.stdout.startswith("it opens, with ")

import pytest

from crankwatch.stream.mqtt.embedded_broker import free_port


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("run --out {tmp}/out", "no broker"),
        ("run --out {tmp}/out --broker mqtt://127.0.0.1:{port}", "can't reach the broker"),
        ("run --out {tmp}/out --broker mqtt://127.0.0.1:{port} --model {tmp}/text", "model"),
        ("analyze {tmp}/absent.wav --out {tmp}/out", "absent.wav"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing_behind(crankwatch, tmp_path, command, cause):
    (tmp_path / "text").write_text("not a model")
    (line,) = crankwatch(
        *command.format(tmp=tmp_path, port=free_port()).split(), fails=True
    ).stderr.splitlines()
    assert cause in line
    assert not (tmp_path / "out").exists()

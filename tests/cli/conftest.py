import pytest

from warpband import cli


@pytest.fixture
def run(capsys):
    def run(line):
        with pytest.raises(SystemExit) as stop:
            cli.main(line.split())
        return stop.value.code, *capsys.readouterr()

    return run

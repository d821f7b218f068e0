import pytest

from fastperp._cli.main import main


@pytest.fixture
def run(tmp_path, capsys, monkeypatch):
    """Run the command on a file with this content; give its exit status, output and errors."""
    monkeypatch.chdir(tmp_path)

    def run(content, options="", name="data.csv", columns=("x", "y")):
        if content is not None:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        x, y = columns
        output_format = [] if "--format" in options else ["--format", "json"]
        try:
            status = main([name, "-x", x, "-y", y, *output_format, *options.split()])
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run

"""Commands in this process: a new one would spend seconds on imports for each."""

from typer.testing import CliRunner

from crankwatch.cli.main import app


def run(*arguments):
    """What the command prints. Bad input raises InputError."""
    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout

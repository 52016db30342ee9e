"""What `--help` says."""

import subprocess
import sys


def help_of(*command: str) -> str:
    arguments = [sys.executable, "-m", "turnwire_ops", *command, "--help"]
    return " ".join(subprocess.check_output(arguments, text=True).split())


def test_the_list_of_commands_has_their_summaries() -> None:
    listed = help_of()
    assert "Talk to an agent." in listed
    assert "exit code" not in listed


def test_a_commands_help_has_its_whole_docstring() -> None:
    shown = help_of("chat")
    assert "The exit code is 1 if a turn got no reply." in shown
    assert "Ctrl-C cancels the turn" in shown

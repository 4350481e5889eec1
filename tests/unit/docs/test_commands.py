"""Every command in the manual is run by a test: here, or where its cluster or lab is."""

import re
import shlex

import pytest
from bench.__main__ import ROWS

from support import ROOT
from support.commands import commands, example, shell
from support.documentation import PAGES

SHOWN = [(page, command) for page in PAGES for command in commands(page)]
#: These run the tests, so a test can only ask make what they would do.
SUITES = r"make (-j2 )?(test|test-\w+|lint|bench|conformance)\b.*"


def shown(pattern):
    return sorted({command for _, command in SHOWN if re.fullmatch(pattern, command)})


def test_no_command_is_left_unchecked():
    sources = "".join(file.read_text() for file in ROOT.glob("tests/**/*.py"))
    run = {example(*found) for found in re.findall(r'example\(\s*"([\w./-]+\.md)", "([^"]+)"\s*\)', sources)}
    assert len(SHOWN) > 30
    assert {command for _, command in SHOWN} - run - {*shown(SUITES), *shown("ansible-doc .*")} == set()


@pytest.mark.parametrize("command", shown("ansible-doc .*"))
def test_ansible_doc_has_the_reference_that_a_page_promises(command):
    reference = shell(command)
    assert command.split()[-1] in reference.splitlines()[0]
    assert "OPTIONS" in reference.upper()


@pytest.mark.parametrize("command", shown(SUITES))
def test_make_knows_what_to_do_for_a_suite(command):
    assert re.search(r"pytest|molecule test|-m bench", shell(f"{command} --dry-run"))
    for setting in (word for word in shlex.split(command) if word.startswith("ROWS=")):
        assert set(setting.removeprefix("ROWS=").split()) <= {row.__name__ for row in ROWS}


def test_the_testing_pages_lines_choose_some_tests():
    script = example("docs/testing.md", "make toolchain"), example("docs/testing.md", "pytest ")
    chosen = re.findall(r"::(\w+)", shell("\n".join(script), PYTEST_ADDOPTS="--collect-only -q"))
    assert chosen
    assert all("budget" in name for name in chosen)


def test_make_knows_how_to_rewrite_the_reference():
    assert shell(example("docs/architecture.md", "make reference") + " --dry-run")

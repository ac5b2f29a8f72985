import ast
import keyword

import pytest
from hypothesis import given
from hypothesis import strategies as st

from guest.supervisor.core.config import Config
from guest.supervisor.execution.review import review
from guest.supervisor.execution.static_check import StaticCheck

CALLS = {
    "os.remove": "deletes",
    "os.rmdir": "deletes",
    "shutil.rmtree": "deletes",
    "os.system": "starts",
    "os.execvp": "starts",
    "pty.spawn": "starts",
    "subprocess.run": "starts",
    "asyncio.create_subprocess_shell": "starts",
}
# A cell that gives the function a name, and the expression that then stands for it.
SPELLINGS = [
    ("import {module}", "{module}.{function}"),
    ("import {module} as {alias}", "{alias}.{function}"),
    ("from {module} import {function}", "{function}"),
    ("from {module} import {function} as {alias}", "{alias}"),
    ("from {module} import *", "{function}"),
    ("import {module}; {alias} = {module}", "{alias}.{function}"),
    ("import {module}", "getattr({module}, '{function}')"),
    ("pass", "__import__('{module}').{function}"),
    ("import importlib", "importlib.import_module('{module}').{function}"),
]
SETTINGS = ["{}(x)", "def f(): return {}(x)", "[{}(x) for x in y]", "map({}, y)", 'exec("{}(x)")']
aliases = st.from_regex(r"[g-j][a-z_]{2,5}", fullmatch=True).filter(lambda name: not keyword.iskeyword(name))


def reviewed(code, known=None):
    return review(code, known or {}, [], Config({"known_imports": [], "helpers": []}))


def findings(code, known=None):
    return reviewed(code, known)[0].get("findings", [])


@given(
    st.sampled_from(sorted(CALLS)), st.sampled_from(SPELLINGS), st.sampled_from(SETTINGS), aliases, st.integers(0, 3)
)
def test_a_call_is_found_however_it_is_spelt_and_in_a_later_cell_too(call, spelling, setting, alias, blank):
    module, function = call.split(".")
    naming, expression = (part.format(module=module, function=function, alias=alias) for part in spelling)
    use = "\n" * blank + setting.format(expression)
    expected = {"effect": CALLS[call], "call": call}
    assert findings(f"{naming}\n{use}") == [{"line": blank + 2, **expected}]
    assert findings(use, reviewed(naming)[1]) == [{"line": blank + 1, **expected}]


@given(st.sampled_from(sorted(CALLS)), st.text(st.characters(categories=["L", "N", "P", "Zs"])))
def test_strings_and_comments_are_not_code(call, text):
    assert findings(f"import os\nprint({text + call + '(x)'!r})  # {call}(x) {text}") == []


@pytest.mark.parametrize(
    "code",
    [
        "import os; items.remove(1); frame.drop('a'); os.path.join('a')",
        "from mine import remove; remove(1)",
        "from multiprocessing import shared_memory; block = shared_memory.SharedMemory('a'); block.unlink()",
        "import os; os.remove(",
    ],
)
def test_look_alikes_and_broken_code_pass(code):
    assert findings(code) == []


@pytest.mark.parametrize(
    ("code", "call"),
    [
        ("path.unlink()", ".unlink"),
        ("def f(): gone('a')\nfrom os import remove as gone", "os.remove"),
        ("\uff4f\uff53.remove('a')", "os.remove"),
    ],
)
def test_methods_late_imports_and_folded_letters_are_found(code, call):
    assert findings(code) == [{"line": 1, "effect": "deletes", "call": call}]


def test_a_cell_that_is_only_screened_teaches_the_worker_no_names():
    known = {"o": "os"}
    assert reviewed("import shutil as s", known)[1] == {"o": "os", "s": "shutil"}
    assert known == {"o": "os"}


def test_code_that_is_too_deep_to_check_is_a_finding():
    assert [each["effect"] for each in findings("os" + ".a" * 2000)] == ["unknown"]


def test_the_findings_are_bounded():
    assert [each["line"] for each in findings("os.remove(x)\n" * 100)] == list(range(1, 21))


@given(st.text() | st.text("os.remove()import \n'#\\\0"))
def test_no_text_crashes_it(code):
    found, _ = reviewed(code)
    assert found.keys() <= {"findings"}


@given(
    st.sampled_from(["os", "shutil", "subprocess", "p", "q"]), st.sampled_from(["system", "run", "rmtree", "unlink"])
)
def test_skipping_the_parse_loses_nothing(owner, attribute):
    code, known = f"{owner}.{attribute}(x)", {"p": "os"}
    static_check = StaticCheck(known)
    static_check.visit(ast.parse(code))
    assert findings(code, known) == static_check.findings


def test_missing_imports_leave_out_those_that_are_optional_present_or_unknown():
    code = "import lacking.part, unheard_of, json\ntry: import optional\nexcept ImportError: pass"
    config = Config({"known_imports": ["lacking", "optional", "json"], "helpers": []})
    assert review(code, {}, [], config)[0] == {"imports": ["lacking"]}


def test_the_script_block_is_handed_on():
    assert reviewed("# /// script\n# dependencies = []\n# ///\n1")[0] == {"script_block": "dependencies = []"}


def needs_confirm(code):
    return any(not each.get("routine") for each in findings(f"import os, shlex, subprocess, sys\n{code}"))


@pytest.mark.parametrize(
    "code",
    [
        "subprocess.run(['pytest', '-x', path], cwd='repo', capture_output=True)",
        "subprocess.run([sys.executable, '-m', 'pytest', *names])",
        "subprocess.check_output(['git', '-C', folder, 'log', f'-{count}'])",
        "subprocess.run('cd repo && FAST=1 python -m unittest -v 2>&1 | tail -20; git status -s', shell=True)",
        "os.system('git branch -a'); subprocess.run('git stash list'.split()); os.popen(f'{sys.executable} -m pytest')",
        "command = ['git', 'diff', '--stat']\nsubprocess.run(command)",
    ],
)
def test_running_tests_and_reading_from_git_need_no_confirm_but_are_still_findings(code):
    assert findings(f"import os, shlex, subprocess, sys\n{code}")
    assert not needs_confirm(code)


@pytest.mark.parametrize(
    "code",
    [
        *(
            f"subprocess.run({line!r}.split())"
            for line in ("git reset --hard", "git branch -D x", "git stash", "git tag v1")
        ),
        *(
            f"os.system({line!r})"
            for line in ("pytest; rm -r x", "pytest > a.py", "pytest $(rm x)", "pytest\nrm x", "echo")
        ),
        "subprocess.run(['git', 'diff', '--output=a.py'])",
        "subprocess.run(['pytest', '--basetemp', 'src'])",
        "subprocess.run(['git', word])",
        "subprocess.run(['git', '-c', 'alias.log=!rm x', 'log'])",
        "subprocess.run(f'pytest {more}', shell=True)",
        "subprocess.run(['pytest'], executable='rm')",
        "subprocess.run(['pytest', os.remove('a')])",
        "command = ['git', 'branch']\ncommand += ['-D', 'x']\nsubprocess.run(command)",
        "command = ['pytest']\ndef run(command): subprocess.run(command)",
        "subprocess.run(['pytest'])\n" * 30 + "os.remove('a')",
    ],
)
def test_what_only_looks_like_them_still_does(code):
    assert needs_confirm(code)

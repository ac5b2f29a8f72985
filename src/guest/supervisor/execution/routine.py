"""Knows the commands that only run tests or read from git. A model that must confirm those will confirm anything."""

from __future__ import annotations

import re
import shlex

# Stands for text that is worked out as the code runs.
UNKNOWN = "\0"
PYTHON = "python"

_TESTS = re.compile(
    r"((uv|poetry|pdm) run( --[a-z-]+)* )?"
    r"((python[\d.]* (-[BIuq] |-[WX] ?\S+ )*-m )?(coverage run( --?\S+)* -m )?"
    r"(pytest|py\.test|unittest|doctest|tox|nox)"
    r"|python[\d.]* manage\.py test)( .*)?|make (test|check)s?",
    re.DOTALL,
)
_GIT_OPTIONS = re.compile(r"git( -C \S+| --no-pager| -P| --no-optional-locks| -c color\.\w+=\w+)* ")
_READS = re.compile(
    r"(status|log|diff|show|blame|grep|shortlog|describe|ls-files|ls-tree|rev-parse|rev-list|cat-file|merge-base|show-ref"
    r"|for-each-ref|check-ignore|check-attr|diff-tree|count-objects|stash (list|show)|worktree list|submodule status"
    r"|remote get-url|config (--get\S*|get|--list|list|-l)|(branch|tag) (--list|-l|--contains|--merged))( .*)?"
    r"|(branch|remote|tag|reflog)( (-[arv]+|--all|--show-current|-n ?\d+|-\d+))*|--version",
    re.DOTALL,
)
# pytest empties the first, and the others write a file or start a program.
_HARMFUL = re.compile(r"--basetemp| (--output\b|--open-files|-O|--ext-diff|--delete|--force)")
_FILTERS = re.compile(r"(head|tail|grep|wc|cat|cut|echo|cd|true|pwd)( .*)?", re.DOTALL)


def is_routine(words: list[str]) -> bool:
    """For a program and its arguments."""
    first, *rest = words or [""]
    line = " ".join(re.sub(r"\s", "_", word) for word in [first.rpartition("/")[2], *rest])
    git = _GIT_OPTIONS.match(line)
    return bool(_READS.fullmatch(line[git.end() :]) if git else _TESTS.fullmatch(line)) and not _HARMFUL.search(line)


def is_routine_line(text: str) -> bool:
    """For a shell's line, in which such commands may stand beside `cd` and be piped into `tail` and similar."""
    if re.search(r"[`$\0\n#]", text):
        return False
    lexer = shlex.shlex(re.sub(r" 2> ?(&1|/dev/null)(?!\S)", "", text), posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    commands: list[list[str]] = [[]]
    try:
        for word in lexer:
            if word in ("&&", "||", ";", "|"):
                commands.append([])
            elif word and not word.strip("();<>|&"):
                return False
            elif commands[-1] or not re.match(r"\w+=", word):
                commands[-1].append(word)
    except ValueError:
        return False
    others = [words for words in commands if not is_routine(words)]
    return len(others) < len(commands) and all(_FILTERS.fullmatch(" ".join(words)) for words in others)

"""Checks code without running it. Reads a request from stdin and writes the answer to stdout."""

from __future__ import annotations

import ast
import json
import subprocess
import sys
import warnings

from ..shared.typing_lite import Any, Json

_RULES = {"security": "S", "style": "E,W,F,B"}
_MAX_ITEMS = 200
_COMPLEX = 10


def main(_: object) -> None:
    request = json.load(sys.stdin)
    code, checks = request["code"], request["checks"]
    compiles, syntax = _syntax(code)
    answer: Json = {"compiles": compiles, "findings": syntax if "syntax" in checks else [], "unavailable": []}
    linted = [check for check in _RULES if check in checks]
    if linted and not request["ruff"]:
        answer["unavailable"] += linted
    elif linted and compiles:
        answer["findings"] += _lint(request["ruff"], code, linted)
    if "complexity" in checks and compiles:
        try:
            _add_complexity(code, answer)
        except ImportError:
            answer["unavailable"].append("complexity")
    answer["count"] = len(answer["findings"])
    answer["findings"] = sorted(answer["findings"], key=lambda each: (each["line"], each["column"]))[:_MAX_ITEMS]
    json.dump(answer, sys.stdout)


def _finding(check: str, rule: str, line: int | None, column: int | None, severity: str, message: str) -> Json:
    position = {"line": line or 1, "column": column or 1}
    return {"check": check, "rule": rule, **position, "severity": severity, "message": message[:300]}


def _syntax(code: str) -> tuple[bool, list[Json]]:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            compile(code, "<code>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
        except SyntaxError as error:
            return False, [_finding("syntax", type(error).__name__, error.lineno, error.offset, "error", error.msg)]
        except (ValueError, RecursionError, MemoryError) as error:
            return False, [_finding("syntax", type(error).__name__, 1, 1, "error", str(error))]
    return True, [_finding("syntax", w.category.__name__, w.lineno, 1, "warning", str(w.message)) for w in caught]


def _lint(ruff: str, code: str, checks: list[str]) -> list[Json]:
    # A cell may await at the top, end in a bare expression and lack a last line end. A comment may not hide a finding.
    options = ["--isolated", "--no-cache", "--exit-zero", "--ignore-noqa", "--output-format=json", "--line-length=120"]
    options += [f"--select={','.join(_RULES[check] for check in checks)}", "--ignore=F704,B018,W292"]
    options.append(f"--target-version=py3{min(sys.version_info[1], 14)}")
    done = subprocess.run(
        [ruff, "check", *options, "-"], input=code.encode(errors="replace"), capture_output=True, check=True
    )
    findings = []
    for item in json.loads(done.stdout):
        rule, position = item["code"] or "", item["location"]
        check = "security" if rule.startswith("S") else "style"
        severity = "warning" if rule.startswith(("S", "F", "B")) else "info"
        findings.append(_finding(check, rule, position["row"], position["column"], severity, item["message"]))
    return findings


def _add_complexity(code: str, answer: Json) -> None:
    from radon.complexity import cc_rank, cc_visit  # type: ignore[import-not-found]
    from radon.metrics import mi_visit  # type: ignore[import-not-found]

    blocks: list[Any] = sorted((b for b in cc_visit(code) if b.letter != "C"), key=lambda block: -block.complexity)
    functions = [
        {
            "name": block.fullname[:200],
            "line": block.lineno,
            "cyclomatic": block.complexity,
            "rank": cc_rank(block.complexity),
        }
        for block in blocks[:_MAX_ITEMS]
    ]
    answer["complexity"] = {"maintainability_index": round(mi_visit(code, multi=True), 1), "functions": functions}
    for block in blocks:
        if block.complexity > _COMPLEX:
            message = f"{block.fullname} has a cyclomatic complexity of {block.complexity}."
            answer["findings"].append(
                _finding("complexity", "cyclomatic", block.lineno, block.col_offset + 1, "warning", message)
            )

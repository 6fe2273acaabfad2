"""Files as people save them give the same problems, or an error that names the cause."""

import gzip
import json

import pytest

from rltasks.errors import ConfigError
from rltasks.sources import load_task

EXPECTED = [('Say "hi", twice;\nthen café?', "025"), ("Half of 3?", "1.50")]
FIRST = '"Say ""hi"", twice;\nthen café?"'
CSV = f"question,answer\n{FIRST},025\nHalf of 3?,1.50\n"
ROWS = [{"question": question, "answer": answer} for question, answer in EXPECTED]
JSONL = "".join(json.dumps(row) + "\n" for row in ROWS)


def read(path, content, **options):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    task = load_task(f"hf:{path}", {"use": "test", **options})
    return [(problem.question, problem.answer) for problem in task.rows("test", range(len(task.row_levels("test"))))]


SAME = {
    "clean.csv": CSV,
    "windows.CSV": "\ufeff" + CSV.replace("\n", "\r\n"),
    "semicolons.csv": f"sep=;\nQuestion;Answer;;\n{FIRST};025;;\n;;;\nHalf of 3?;1.50;;",
    "tabs.tsv": f"question\tanswer\n{FIRST}\t025\nHalf of 3?\t1.50\n",
    "title.csv": "My questions, with answers\nExported today,\n\n" + CSV + "\n,\n",
    "typed.csv": f' QUESTION , Final Answer \n{FIRST}, 025 \nHalf of 3?, "1.50"',
    "pandas.csv": f',answer,question\n0,"=""025""",{FIRST}\n1,1.50,Half of 3?\n',
    "joined.csv": CSV.replace("Half", "question,answer\nHalf"),
    "clean.jsonl": JSONL,
    "number.jsonl": JSONL.replace('"1.50"', "1.50"),
    "windows.jsonl": "\ufeff\r\n" + JSONL.replace("\n", "\r\n\r\n"),
    "mixed_case.jsonl": JSONL.replace("answer", "Answer", 1),
    "pretty.jsonl": "".join(json.dumps(row, indent=2) for row in ROWS),
    "array.jsonl": json.dumps(ROWS, indent=1),
    "one_line.json": json.dumps(ROWS),
    "trailing_comma.json": "[\n" + JSONL.replace("}\n", "},\n") + "]",
    "then_pretty.jsonl": json.dumps(ROWS[0]) + "\n" + json.dumps(ROWS[1], indent=2),
    "joined.jsonl": "".join("\ufeff" + line for line in JSONL.splitlines(keepends=True)),
    "lines.json": JSONL,
    "wrapped.json": json.dumps({"version": 1, "data": ROWS}),
    "packed.jsonl.gz": gzip.compress(JSONL.encode()),
}
REFUSED = {
    "latin.csv": (CSV.encode("cp1252"), "not UTF-8"),
    "utf16.csv": (CSV.encode("utf-16"), "not UTF-8"),
    "unquoted.csv": ("question,answer\nOne?,1\nAdd 1,2,3\n", "line 3 has more cells"),
    "unclosed.csv": ('question,answer\n"One?,1\nTwo?,2\n', "line 2 has a stray quote"),
    "twice.csv": ("question,answer,answer\nOne?,1,2\n", "two columns named 'answer'"),
    "headless.csv": ("One?,1\nTwo?,2\n", "`question_column`.*'One\\?', '1'"),
    "decimal.csv": ("question;answer\nHalf?;1,500\n", "1,500 is ambiguous.*`decimal_mark`"),
    "empty.csv": ("", "has no rows"),
    "blank.csv": (",,\n,,\n", "has no rows"),
    "header.csv": ("question,answer\n", "has no rows"),
    "cut.jsonl": (JSONL[:-9], "line 2 is not valid JSON"),
    "late.json": ("[\n" + JSONL.replace("}\n", "},\n") + "{oops}]", "line 4 is not valid JSON"),
    "cut.json": (json.dumps(ROWS)[:-1], "not valid JSON"),
    "latex.jsonl": ('{"question": "Root?", "answer": "\\sqrt2"}', "line 1 is not valid JSON: Invalid .escape"),
    "formfeed.jsonl": ('{"question": "Half?", "answer": "\\frac12"}', "Row 1 .*backslash"),
    "tab.jsonl": ('{"question": "2 \\times 3?", "answer": "6"}', "Row 1 .*backslash"),
    "strings.jsonl": ('"One?"\n', "line 1 holds 'One\\?', not an object"),
    "deep.json": ("[" * 100_000, "Can't read"),
    "broken.parquet": ("PAR1", "Can't read"),
    "sheet.xlsx": ("PK", "Save it as one of"),
}


@pytest.mark.parametrize("name", SAME)
def test_the_same_problems(tmp_path, name):
    assert read(tmp_path / name, SAME[name]) == EXPECTED


@pytest.mark.parametrize("name", REFUSED)
def test_errors_name_the_cause(tmp_path, name):
    content, message = REFUSED[name]
    with pytest.raises(ConfigError, match=message):
        read(tmp_path / name, content)


def test_decimal_mark(tmp_path):
    content = "question;answer\nHalf?;1,500\nMany?;2.000\n"
    assert [gold for _, gold in read(tmp_path / "a.csv", content, decimal_mark=",")] == ["1.500", "2000"]
    assert [gold for _, gold in read(tmp_path / "a.csv", content, decimal_mark=".")] == ["1,500", "2.000"]


def test_a_missing_file_is_not_looked_for_on_the_hub(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ConfigError, match="no file or folder .*data/mine.jsonl"):
        load_task("hf:data/mine.jsonl", {})


def test_no_value_takes_the_type_of_its_column(tmp_path):
    cells = ['"025"', "1", "1.0", "1e3", "123456789012345678901234567890", '"2024-01-02"', "true", '"\\ud83d"']
    content = "".join(f'{{"question": "Case {at}?", "answer": {cell}}}\n' for at, cell in enumerate(cells))
    golds = ["025", "1", "1.0", "1e3", "123456789012345678901234567890", "2024-01-02", "True", "\ud83d"]
    assert [gold for _, gold in read(tmp_path / "a.jsonl", content)] == golds

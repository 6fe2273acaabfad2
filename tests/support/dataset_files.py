"""Writing and opening small dataset files."""

import json

from rltasks.sources import load_task


def write(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return f"hf:{path}"


def sums(numbers, **columns):
    return [{"question": f"What is {n} + 1?", "answer": n + 1, **columns} for n in numbers]


def problems(task, split):
    return task.rows(split, range(len(task.row_levels(split))))


def sizes(name, **options):
    task = load_task(name, options)
    return len(task.row_levels("train")), len(task.row_levels("test"))


def chat(text):
    return [{"role": "user", "content": text}]

import csv
import datetime
import io
import json
import zipfile

import openpyxl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from experiments import limits
from experiments.errors import InputError
from experiments.spec.prompts.prompt import Prompt
from experiments.spec.prompts.readers import read_prompts

HEADER = ["prompt", "expected", "check", "topic"]
ROWS = [
    ["What is 6 times 7?", "42", "number", "maths"],
    ["Where is the café, then; here?", "Zürich’s lake", "contains", ""],
    ['Say "hi"\n\n    and wait\n', "", "", "chat"],
]
CLEAN = [Prompt(text=text, expected=a, check=check, columns={"topic": t}) for text, a, check, t in ROWS]
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
JSONL = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)


def table(rows=(HEADER, *ROWS), delimiter=",", **options):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator="\n", **options).writerows(rows)
    return text.getvalue()


def workbook(*sheets, hidden=()):
    book, data = openpyxl.Workbook(), io.BytesIO()
    for index, rows in enumerate(sheets):
        sheet = book.create_sheet(f"S{index}")
        sheet.sheet_state = "hidden" if index in hidden else "visible"
        for row in rows:
            sheet.append(row)
    book.save(data)
    return data.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(suffix, content):
        path = tmp_path / f"p.{suffix}"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_prompts(path)

    return read


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"])
def test_encodings_and_line_ends(read, encoding, newline):
    for suffix, text in (("csv", table()), ("tsv", table(delimiter="\t")), ("jsonl", JSONL)):
        assert read(suffix, text.replace("\n", newline).encode(encoding)) == CLEAN
    lines = read("txt", f"Café, “open” {newline}{newline}Two".encode(encoding))
    assert [prompt.text for prompt in lines] == ["Café, “open”", "Two"]


SAME = {
    "semicolons": ("csv", table(delimiter=";")),
    "sep line": ("csv", "sep=;\n" + table(delimiter=";")),
    "tabs named csv": ("CSV", table(delimiter="\t")),
    "Excel's text": ("txt", table(delimiter="\t").encode("utf-16")),
    "all quoted": ("csv", table(quoting=csv.QUOTE_ALL)),
    "title": ("csv", '"Old" prompts; 5" of them\n,,,\n\n' + table()),
    "title that is a name": ("csv", "Prompt,,,\n" + table()),
    "header case": ("csv", table([[" Prompt", "EXPECTED ", "Check", "Topic"], *ROWS])),
    "blank rows": ("csv", table([HEADER, [], ROWS[0], ["", " ", "", ""], *ROWS[1:], []])),
    "trailing separators": ("csv", table([[*row, "", ""] for row in [HEADER, *ROWS]])),
    "joined files": ("csv", table([HEADER, ROWS[0]]) + "\ufeff" + table([HEADER, *ROWS[1:]])),
    "fenced": ("csv", f"```csv\n{table()}```\n"),
    "list": ("json", json.dumps(RECORDS, indent=2)),
    "wrapped list": ("json", json.dumps({"tags": ["a"], "Prompts": RECORDS})),
    "lines named json": ("json", JSONL),
    "list named jsonl": ("jsonl", json.dumps(RECORDS)),
    "NaN": ("jsonl", JSONL.replace('"expected": ""', '"expected": NaN').replace('"42"', "42")),
    "workbook": ("xlsx", workbook([HEADER, ["What is 6 times 7?", 42.0, "Number", "maths"], *ROWS[1:]])),
    "title and margin": ("xlsx", workbook([["Mine"], [], *([None, *row] for row in [HEADER, *ROWS])])),
    "other sheets": ("xlsx", workbook([["Notes"]], [["prompt"], ["old"]], [HEADER, *ROWS], hidden=[1])),
}


@pytest.mark.parametrize("name", SAME)
def test_files_as_people_save_them_read_as_the_clean_one(read, name):
    assert read(*SAME[name]) == CLEAN


@pytest.mark.parametrize(
    ("suffix", "content", "fields"),
    [
        ("csv", "text\nOne, two; three\n", {"text": "One, two; three"}),
        ("csv", "prompt,expected\nNA,007\n", {"text": "NA", "expected": "007"}),
        ("csv", 'prompt, note\na, "b, c"\n', {"text": "a", "columns": {"note": "b, c"}}),
        ("csv", ",prompt\n0,a\n", {"text": "a", "columns": {"column 1": "0"}}),
        ("csv", "text;expected;check\na;0,125;number", {"text": "a", "expected": "0.125", "check": "number"}),
        ("csv", 'turns\n"[""a"", ""b""]"\n', {"turns": ["a", "b"]}),
        ("csv", "text\n" + "a" * 200_000, {"text": "a" * 200_000}),
        ("tsv", 'text\texpected\n"Hi," she said\tb\n', {"text": '"Hi," she said', "expected": "b"}),
        ("txt", "a\u2028b\x0cc", {"text": "a\u2028b\x0cc"}),
        ("json", '["a "]', {"text": "a "}),
        ("json", '{"turns": ["a"], "Level": [1]}', {"turns": ["a"], "columns": {"level": [1]}}),
        ("xlsx", workbook([["text", "expected"], [1984, 0.1 + 0.2]]), {"text": "1984", "expected": "0.3"}),
        (
            "xlsx",
            workbook([["text", "expected"], ["a_x000D_\nb", datetime.date(1969, 7, 20)]]),
            {"text": "a\nb", "expected": "1969-07-20"},
        ),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_values_are_read_as_meant(read, suffix, content, fields):
    assert read(suffix, content) == [Prompt.parse(fields)]


@pytest.mark.parametrize(
    ("suffix", "content", "cause"),
    [
        ("csv", "\nquestion,answer\na,b\n", "line 2: no column is named prompt or text"),
        ("csv", "Title\nprompt,text\na,b\n", "line 2: both prompt and text"),
        ("csv", "prompt,Prompt\na,b\n", "line 1: the name 'prompt' appears twice"),
        ("csv", 'prompt,expected\n"a\nb",1\nc,d,2\n', "line 4: 3 values under 2"),
        ("csv", "prompt,expected\nHello, world,\n", "line 2: 3 values under 2"),
        ("csv", 'prompt,expected\na,1\n"b,2\nc,3\n', "line 3: a quote opens"),
        ("csv", "prompt,expected\n,1\n", "line 2: the prompt is empty"),
        ("csv", "prompt;expected;check\na;1,234;number\n", "line 2: 1,234 could be 1234 or 1.234"),
        ("csv", "turns\nhello\n", "line 2: turns: .* JSON list"),
        ("csv", "prompt\n", "holds no prompts"),
        ("txt", "é\n".encode() + b"caf\xe9\n", "line 2: the bytes are not valid utf-8"),
        ("txt", b"one\ntwo\0 and more\n", "line 2: a NUL"),
        ("json", '[\n"a",\n{"prompt": "b", "check": "exact"}]', "line 3: the check 'exact' needs"),
        ("json", '{"data": [\n"a",\n"\\ud800"]}', "line 3: .* lone surrogate"),
        ("json", '{"train": ["a"], "test": ["b"]}', "line 1: several lists"),
        ("json", '["a",\n]', "line 2: not valid JSON"),
        ("json", "[" * 40 + "]" * 40, "line 1: the nesting is too large"),
        ("json", "[" * 100_000, "line 1: nested more than 32"),
        ("jsonl", '"a"\n{"text": "a", "text": "b"}\n', "line 2: the key 'text' appears twice"),
        ("jsonl", '"a"\n["b", "c"]\n', "line 2: a list among other values"),
        ("jsonl", '\n{"question": "a"}\n', "line 2: no key is named prompt"),
        ("xlsx", workbook([["text"], ["a"]], [["prompt"], ["b"]]), "'S1', row 1: sheet 'S0' has prompts too"),
        ("xlsx", workbook([["text", "expected"], ["a", "=6*7"]]), "row 2: cell B2 is a formula"),
        ("xlsx", workbook([["text", "expected"], ["a", "#N/A"]]), "row 2: cell B2 holds the error"),
        ("xlsx", "prompt\na\n", "cannot be read as an XLSX"),
        ("xls", "", "save it as one of"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_an_ambiguous_or_broken_file_is_refused_with_its_line(read, suffix, content, cause):
    with pytest.raises(InputError, match=cause):
        read(suffix, content)


@pytest.mark.parametrize(
    ("limit", "most", "name", "cause"),
    [
        ("INPUT_FILE", 50, "list", "p.json is too large"),
        ("SPREADSHEET_UNPACKED", 8000, "workbook", "unpacked, is too large"),
        ("TRIALS", 2, "semicolons", "more prompts than"),
    ],
)
def test_limits(read, monkeypatch, limit, most, name, cause):
    monkeypatch.setattr(limits, limit, getattr(limits, limit)._replace(most=most))
    with pytest.raises(InputError, match=cause):
        read(*SAME[name])


def test_a_missing_file_is_bad_input(tmp_path):
    with pytest.raises(InputError, match="cannot read"):
        read_prompts(tmp_path / "absent.csv")


reuses_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
SCRAPS = st.binary(max_size=3) | st.sampled_from(
    [b'"', b",", b"\n", b"[", b"}", b"\\ud800", b"null", b"1e999"]
)
EDITS = st.lists(st.tuples(st.floats(0, 1), st.integers(0, 8), SCRAPS), min_size=1, max_size=4)


def damaged(content, edits):
    data = content if isinstance(content, bytes) else content.encode()
    for place, length, scrap in edits:
        start = int(place * len(data))
        data = data[:start] + scrap + data[start + length :]
    return data


def assert_result_or_one_line(read, suffix, data):
    try:
        prompts = read(suffix, data)
    except InputError as error:
        assert len(str(error).encode().splitlines()) == 1
        assert f"p.{suffix}" in str(error)
    else:
        assert [Prompt.model_validate_json(prompt.model_dump_json()) for prompt in prompts] == prompts != []


@settings(reuses_folder, max_examples=150)
@given(st.sampled_from(sorted(SAME)), EDITS)
def test_a_damaged_file_gives_prompts_or_an_input_error(read, name, edits):
    suffix, content = SAME[name]
    assert_result_or_one_line(read, suffix, damaged(content, edits))


@settings(reuses_folder, max_examples=30)
@given(EDITS)
def test_a_damaged_sheet_gives_prompts_or_an_input_error(read, edits):
    data = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(SAME["workbook"][1])) as source, zipfile.ZipFile(data, "w") as target:
        for name in source.namelist():
            target.writestr(name, damaged(source.read(name), edits if "sheet2" in name else []))
    assert_result_or_one_line(read, "xlsx", data.getvalue())


KEYS = st.sampled_from([*HEADER, "text", "turns", "messages", "columns", "role", "content", "prompts"])
LEAVES = st.none() | st.booleans() | st.floats() | st.text(max_size=5) | st.sampled_from(["regex", "user"])


def around(inner):
    return inner | st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3)


@reuses_folder
@given(around(around(around(LEAVES))))
def test_any_json_gives_prompts_or_an_input_error(read, value):
    assert_result_or_one_line(read, "json", json.dumps(value))


@reuses_folder
@given(st.lists(st.text('ab ,;|"\t\né', max_size=12), min_size=1, max_size=4), st.sampled_from(",;\t"))
def test_any_text_survives_a_table(read, middles, delimiter):
    texts = [f"<{middle}>" for middle in middles]
    content = table([["n", "text"], *enumerate(texts)], delimiter)
    assert [prompt.text for prompt in read("csv", content)] == texts

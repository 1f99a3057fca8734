"""Files that were not made for the workbench: mapped fields, templates, examples, packing and encodings."""

import datetime
import gzip
import io
import json
import re
from decimal import Decimal

import pyarrow
import pyarrow.parquet
import pytest

from experiments import limits
from experiments.children.control import Listener
from experiments.decoding.prompting import raw_text
from experiments.errors import InputError
from experiments.execution.work import case_of
from experiments.spec import documents, files
from experiments.spec.experiment import Experiment
from tests.prompts.test_files import table, workbook

SUMS = [{"Question": f"What is {n} + {n}?", "Best Answer": str(2 * n), "level": "easy"} for n in range(1, 9)]
ROWS = [list(SUMS[0]), *(list(record.values()) for record in SUMS)]
TALK = [
    {"from": "system", "value": "Be brief."},
    {"from": "human", "value": "A river?"},
    {"from": "gpt", "value": "The Ebro."},
    {"from": "human", "value": "Another?"},
    {"from": "gpt", "value": "The Po."},
]


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def parquet(records):
    data = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), data)
    return data.getvalue()


@pytest.fixture
def warnings():
    return []


@pytest.fixture
def load(tmp_path, warnings):
    listener = Listener()
    listener.warning = warnings.append

    def load(name, content, order_seed=0, **keys):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return files.from_data(
            {"prompts": {"file": name, **keys}, "order_seed": order_seed}, tmp_path, listener
        )

    return load


FORMS = {
    "p.jsonl": lines(SUMS),
    "p.json": json.dumps({"version": 1, "data": SUMS}),
    "p.jsonl.gz": gzip.compress(lines(SUMS).encode()),
    "unpacked.jsonl.gz": lines(SUMS),
    "p.CSV.GZ": gzip.compress(table([["My sums"], *ROWS], ";").encode("utf-16")),
    "p.txt": table(ROWS, "\t"),
    "p.xlsx": workbook([["Notes"]], [["My sums"], *ROWS]),
    "p.parquet": parquet(SUMS),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_type_is_mapped_alike(load, name, warnings):
    named = load(name, FORMS[name], text="question", expected="Best answer", check="Number").prompts
    assert [(p.text, p.expected, p.check, p.columns) for p in named] == [
        (f"What is {n} + {n}?", str(2 * n), "number", {"level": "easy"}) for n in range(1, 9)
    ]
    worded = load(name, FORMS[name], text="Q: {{ Question }}\n", expected=" {{ best_answer }}").prompts[1]
    assert (worded.text, worded.expected, worded.columns["question"]) == (
        "Q: What is 2 + 2?\n",
        "4",
        "What is 2 + 2?",
    )
    assert warnings == []


@pytest.mark.parametrize(
    ("name", "content", "first"),
    [
        *((name, FORMS[name], ("What is 1 + 1?", None, "2")) for name in FORMS if name != "p.txt"),
        ("p.tsv", "Two, then three; how many?\t5\nAnd four?\t9\n", ("Two, then three; how many?", None, "5")),
        ("p.csv", '1,"Two, then three?",5\n2,And four?,9\n', ("Two, then three?", None, "5")),
        ("p.xlsx", workbook([["How many?", 5], ["And four?", 9]]), ("How many?", None, "5")),
        ("p.json", json.dumps([{"id": "a", "conversations": TALK}]), (None, ("A river?", "Another?"), None)),
    ],
    ids=range(11),
)
def test_a_refusal_gives_the_lines_that_map_the_file(load, name, content, first):
    with pytest.raises(
        InputError, match=f"{name}, .*(line|row) [12]: no (column|key) is named prompt"
    ) as refusal:
        load(name, content)
    advice = re.findall(r"`(.*?)`", str(refusal.value).partition(" (`")[0])
    prompt = load(name, content, **documents.parse("\n".join(advice))).prompts[0]
    assert (prompt.text, prompt.turns, prompt.expected) == first


def test_a_table_without_a_header_is_given_names(load):
    content = "Two and three?\t5\nAnd a thousand?\t1,005\n"
    prompts = load("p.tsv", content, header=["q", "a"], text="{{ q }} Say it.", expected="a").prompts
    assert [(p.text, p.expected) for p in prompts] == [
        ("Two and three? Say it.", "5"),
        ("And a thousand? Say it.", "1,005"),
    ]


def test_conversations_end_at_the_users_last_message(load, warnings):
    content = lines([{"conversations": TALK}])
    messages = load("p.jsonl", content, messages="conversations").prompts[0].messages
    assert [(m.role, m.content) for m in messages] == [
        ("system", "Be brief."),
        ("user", "A river?"),
        ("assistant", "The Ebro."),
        ("user", "Another?"),
    ]
    picked = "{{ conversations | selectattr('from', 'eq', 'human') | map(attribute='value') }}"
    assert load("p.jsonl", content, turns=picked).prompts[0].turns == ("A river?", "Another?")
    assert warnings == []
    assert load("p.jsonl", content, turns="conversations").prompts[0].turns == ("A river?", "Another?")
    assert "leaves out system messages" in warnings[0]


def test_templates_loop_and_compute(load):
    record = {"Stem": "Pick", "The options": ["x", "y"], "key": 1, "note": None}
    text = "{{ stem }}{{ note }}"
    text += "{% for o in record['The options'] %}\n{{ 'AB'[loop.index0] }}. {{ o }}{% endfor %}"
    (prompt,) = load(
        "p.json", json.dumps(record), text=text, expected="{{ 'AB'[key] }}", check="choice"
    ).prompts
    assert (prompt.text, prompt.expected) == ("Pick\nA. x\nB. y", "B")


def test_parquets_own_types_become_columns(load):
    row = {
        "text": "a",
        "n": Decimal("1.50"),
        "day": datetime.date(1969, 7, 20),
        "x": float("nan"),
        "l": [{"k": 1}],
    }
    (prompt,) = load("p.parquet", parquet([row | {"image": b"\x89PNG"}])).prompts
    assert prompt.columns == {"n": "1.50", "day": "1969-07-20", "x": None, "l": [{"k": 1}], "image": None}


def test_limit_and_sample(load, tmp_path):
    def taken(**keys):
        return [
            int(p.expected) // 2
            for p in load("p.jsonl", lines(SUMS), text="question", expected="best answer", **keys).prompts
        ]

    assert (taken(limit=3), taken(limit=99), taken(sample=99)) == ([1, 2, 3], [*range(1, 9)], [*range(1, 9)])
    three = taken(sample=3)
    assert three == sorted(three) == taken(sample=3) != taken(sample=3, order_seed=1)
    assert set(three) < set(taken(sample=5))
    source = {"file": tmp_path / "p.jsonl", "text": "question"}
    sources = [source | {"limit": 2}, source | {"sample": 6}, {"set": "stories"}, list("abcdef")]
    assert [len(files.load({"prompts": each}, limit=4).prompts) for each in sources] == [4] * 4


def test_examples_are_text_or_turns_and_are_stored_once(load, tmp_path, warnings):
    (tmp_path / "train.csv").write_text("question,why\nOne?,It is 1\nTwo?,It is 2\nThree?,It is 3\n")
    shots = {"file": "train.csv", "n": 2, "answer": " {{ why }}."}
    experiment = load(
        "p.jsonl", lines(SUMS), text="Q: {{ question }}\nA:", expected="best answer", shots=shots
    )
    messages = case_of(experiment.prompts[0], 0).messages
    assert raw_text(messages) == "Q: One?\nA: It is 1.\n\nQ: Two?\nA: It is 2.\n\nQ: What is 1 + 1?\nA:"
    assert [(m["role"], m["content"]) for m in messages[:2]] == [
        ("user", "Q: One?\nA:"),
        ("assistant", "It is 1."),
    ]
    stored = experiment.model_dump(mode="json")
    assert json.dumps(stored).count("It is 2") == files.to_yaml(experiment).count("It is 2") == 1
    assert (
        Experiment.stored(stored)
        == files.from_data(documents.parse(files.to_yaml(experiment)), None)
        == experiment
    )
    assert warnings == []


def test_examples_from_the_same_file_are_set_aside(load, warnings):
    keys = {"text": "question", "expected": "best answer"}
    prompts = load("p.jsonl", lines(SUMS), shots=1, **keys).prompts
    assert (len(prompts), warnings) == (7, [])
    assert raw_text(case_of(prompts[0], 0).messages) == "What is 1 + 1? 2\n\nWhat is 2 + 2?"
    load("p.jsonl", lines(SUMS), shots={"file": "p.jsonl", "n": 2}, **keys)
    assert "2 of the prompts are also examples" in warnings[0]


def test_answers_that_nothing_scores_are_pointed_out(load, warnings):
    load("p.csv", "prompt,topic\na,b\n")
    load("p.csv", "prompt,answer\na,Lima\n", expected="answer")
    load("p.csv", "prompt,answer\na,Lima\n", expected=None)
    assert warnings == []
    load("p.csv", "prompt,Answer\na,Lima\n")
    load("p.csv", "prompt,expected\na,B\nb,C\n")
    assert ["`expected: answer`" in warnings[0], "`check: choice`" in warnings[1]] == [True] * len(warnings)


PACKED = gzip.compress(lines(SUMS).encode())


@pytest.mark.parametrize(
    ("name", "content", "keys", "cause"),
    [
        (
            "p.jsonl",
            lines([*SUMS, {"q": 1}]),
            {},
            r"p.jsonl, line 9: text names the field 'question'.*found 'q'",
        ),
        (
            "p.jsonl",
            lines([*SUMS, {"q": 1}]),
            {"text": "{{ question }}"},
            r"line 9: .*'question' is undefined \(found 'q'",
        ),
        ("p.csv", "a,query\n1,2\n", {}, "p.csv, line 1: no column is named 'question'.*`text: query`"),
        (
            "p.csv",
            "question,a\nb,1\n,2\n",
            {"text": "Q: {{ question }}"},
            "line 3: .*'question', which is empty",
        ),
        ("p.jsonl", lines(SUMS), {"text": "Q: {question}"}, "line 1: .*double braces"),
        ("p.jsonl", lines(SUMS), {"text": {"question": None}}, "a template in quotes"),
        ("p.jsonl", lines(SUMS), {"text": "a\n{{ question"}, "p.jsonl: text: line 2 of the template"),
        (
            "p.jsonl",
            lines(SUMS),
            {"text": "{{ question | nope }}"},
            "line 1: the template of text failed: No filter",
        ),
        ("p.jsonl", lines(SUMS), {"text": "{{ question.__class__ }}"}, "line 1: .*unsafe"),
        ("p.jsonl", lines(SUMS), {"text": "{{ question.upper }}"}, "line 1: .*prints a function"),
        ("p.jsonl", lines(SUMS), {"text": "{{ question * 10**11 }}"}, "line 1: .*too much memory"),
        ("p.jsonl", lines(SUMS), {"text": "{{ question * 10**5 }}"}, "line 1: .*limit is 1,000,000"),
        (
            "p.jsonl",
            lines(SUMS),
            {"expected": "level", "check": "number"},
            "line 1: the check 'number' expects",
        ),
        ("p.jsonl", lines(SUMS), {"shots": {"file": "p.jsonl", "n": 9}}, "only 8 records, for 9 examples"),
        ("p.jsonl", lines(SUMS), {"shots": 2}, "line 1: answer names the field 'expected'"),
        ("p.jsonl", lines(SUMS), {"limit": 2, "sample": 2}, "only one of limit and sample"),
        ("p.jsonl", lines([{"messages": TALK}]), {"text": None}, "line 1: .*add `messages: messages`"),
        ("p.jsonl", lines([{"chat": TALK}]), {"text": None}, "line 1: .*add `turns: chat`"),
        ("p.jsonl", lines(SUMS), {"limt": 2}, "did you mean 'limit'"),
        ("p.jsonl", lines(SUMS), {"header": False}, "header is for tables"),
        ("p.jsonl", lines(SUMS), {"encoding": "zlib"}, "unknown encoding"),
        (
            "p.jsonl",
            lines([{"c": [{"from": "tool", "value": "a"}]}]),
            {"text": None, "turns": "c"},
            "line 1: message 1",
        ),
        ("p.jsonl.gz", PACKED[:-20], {"limit": 1}, r"p.jsonl.gz, line \d: the gzip archive is damaged"),
        ("p.jsonl.gz", PACKED[:-8] + bytes(8), {}, "p.jsonl.gz, line 9: the gzip archive is damaged"),
        ("p.parquet", FORMS["p.parquet"][:-30], {}, "p.parquet cannot be read as Parquet"),
        ("p.parquet", parquet([*SUMS, {"level": "x"}]), {}, "p.parquet, row 9: the prompt is empty"),
    ],
    ids=range(26),
)
def test_a_refusal_names_the_file_and_the_record(load, name, content, keys, cause):
    with pytest.raises(InputError, match=cause):
        load(name, content, **{"text": "question"} | keys)


@pytest.mark.slow
def test_a_template_that_never_ends_is_stopped(load, monkeypatch):
    monkeypatch.setattr(limits, "TEMPLATE_TIME", limits.TEMPLATE_TIME._replace(most=0.5))
    endless = "{% for _ in range(99999) %}" * 2 + "{% endfor %}" * 2
    with pytest.raises(InputError, match="line 3: a template is too slow"):
        load(
            "p.jsonl", lines(SUMS), text="{% if best_answer == '6' %}" + endless + "{% endif %}{{ question }}"
        )


@pytest.mark.parametrize(
    ("limit", "name", "content"),
    [
        ("SPREADSHEET_UNPACKED", "p.txt.gz", gzip.compress(b"a\n" * 50_000)),
        ("SPREADSHEET_UNPACKED", "p.parquet", parquet([{"text": "a" * 1000}] * 100)),
        ("ALL_PROMPTS", "p.txt", "a\n" * 1000),
    ],
    ids=range(3),
)
def test_what_grows_is_limited(load, monkeypatch, limit, name, content):
    monkeypatch.setattr(limits, limit, getattr(limits, limit)._replace(most=20_000))
    with pytest.raises(InputError, match=f"{name}, .* too large"):
        load(name, content)


def test_the_deepest_record_survives_as_an_experiment_file(load):
    def record(depth):
        return '{"text": "a", "deep": ' + "[" * (depth - 1) + "1" + "]" * (depth - 1) + "}"

    experiment = load("p.jsonl", record(limits.NESTING.most))
    assert files.from_data(documents.parse(files.to_yaml(experiment)), None) == experiment
    with pytest.raises(InputError, match=r"p.jsonl, line 1: the nesting"):
        load("p.jsonl", record(limits.NESTING.most + 1))


@pytest.mark.parametrize(
    ("encoding", "taken", "text"),
    [
        ("cp1251", "cp1251", "Поезд пришёл на станцию поздно ночью"),
        ("koi8-r", "koi8-r", "Поезд пришел на станцию поздно ночью"),
        ("cp1250", "cp1250", "Pociąg przyjechał na stację późno w nocy"),
        ("cp1253", "cp1253", "Το τρένο έφτασε αργά τη νύχτα"),
        ("gbk", "gb18030", "火车深夜才到达车站，我们都很累"),
        ("cp932", "cp932", "電車は夜遅くに駅に着きました"),
        *(
            ("cp1252", "cp1252", text)
            for text in ("It costs £5", "naïve", "mañana", "è vero", "½ cup", "x³", "3×4 ÷ 2")
        ),
    ],
)
def test_an_encoding_is_detected_and_named(load, warnings, encoding, taken, text):
    content = "prompt\r\n" + "Plain words come first\r\n" * 3 + text
    assert load("p.csv", content.encode(encoding)).prompts[-1].text == text
    assert [f"p.csv is not Unicode, and was read as {taken}" in warning for warning in warnings] == [True]


def test_a_named_encoding_is_taken_without_a_word(load, warnings):
    assert load("p.txt", "ą".encode("cp1257"), encoding="Windows-1257").prompts[0].text == "ą"
    assert warnings == []
    with pytest.raises(InputError, match="line 2: the bytes are not valid utf-8"):
        load("p.txt", b"a\n\xe9", encoding="utf8")
    with pytest.raises(InputError, match="mark of utf-8, so it is not cp1251"):
        load("p.txt", "я".encode("utf-8-sig"), encoding="cp1251")

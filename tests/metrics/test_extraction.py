"""What the answer, number, choice and math checks take as an output's answer."""

from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from experiments import limits
from experiments.metrics.answers.equal_answers import extract_answer, group_answers
from experiments.metrics.answers.grading import Grader
from experiments.metrics.answers.numbers import parse_number
from experiments.metrics.metric import Output


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("Her balance is -$5.", "-5"),
        (r"It is $-\$5$", "-5"),
        ("It is $-5 or rather –€6", "-6"),
        ("答案是-5。", "-5"),
        ("$10-$5", "5"),
        ("- 5 apples", "5"),
        ("The share is 3/4.", "3/4"),
        ("It takes 1 1/2 hours", "3/2"),
        ("It takes 2½ hours", "5/2"),
        ("On 3/4/2020", "2020"),
        (r"It is -\dfrac{1}{2}.", "-1/2"),
        (r"$\frac34$", "3/4"),
        (r"$12{,}500$", "12500"),
        (r"12,\!500.", "12500"),
        (r"1\,250\,000", "1250000"),
        ("12\u202f500 €", "12500"),
        ("₹1,25,000", "125000"),
        ("共１２个", "12"),
        ("It is 25 cm^2.", "25"),
        (r"$25 \text{ cm}^{2}$", "25"),
        (r"$1.5 \times 10^{3}$", "1500"),
        ("2^10", "1024"),
        ("40%", "40"),
        (r"We get \boxed{18} eggs over the 3 days.", "18"),
        (r"\boxed{3}, no: \boxed{\$1{,}200.50}", "2401/2"),
        (r"\boxed{x = -\frac{1}{2}}", "-1/2"),
        (r"\boxed{90^\circ} in 2 steps", "90"),
        (r"\boxed{5 \text{ cm}^2}", "5"),
        (r"\boxed{\textbf{18}}", "18"),
        (r"\boxed{18 eggs}", "18"),
        (r"Put it in \boxed{}. It is 7", "7"),
        ("2 + 2 = 4\n#### 4\nThat took 3 steps", "4"),
        ("#### 1. Add\nWe get 9", "9"),
        ("The answer is **18**, over the 3 days.", "18"),
        ("Answer: 18\n\nChecked 2 times.", "18"),
        ("The answer is 5 + 3 = 8", "8"),
        ("The answer is 12. Wait, it is 15.", "15"),
        ("Answer: 3 boxes of 12 make 36", "36"),
        ("Final answer:\n1. We add them and get 9", "9"),
        (r"\boxed{2\sqrt{2}}", None),
        (r"\boxed{2 pi}", None),
        (r"\boxed{(1, 2)}", None),
        (r"It is $\sqrt{2}$.", None),
        (r"It is $2\pi$.", None),
        (r"It is \frac{x}{2}", None),
        ("The final answer is 72. It took 3 steps.", "72"),
        ("The result is 18. It took 3 steps.", "18"),
        ("She makes **$18** a day, from 9 eggs.", "18"),
        ("The sum is 18. Adding 2 gives 20.", "20"),
        ("She has **18** eggs, and after 3 break she keeps 15.", "15"),
        ("The answer is 18. But note that this took 3 steps.", "18"),
        ("The answer is 18, but it took 3 steps.", "18"),
        ("The answer is 18. However, 3 were broken. Actually, that took 2 days.", "18"),
        ("The answer is 18. Wait, let me check: 18 / 3 = 6. Yes.", "18"),
        ("The answer is 18. If she had 4 more, the answer would be 22.", "18"),
        ("The answer is 18. A common wrong answer is 20.", "18"),
        ("The answer is 18. I don't think the answer is 20.", "18"),
        ("The answer is 18 (9 × 2 = 18 over 3 days).", "18"),
        ("The answer is 18 because 20 - 2 = 18 in 3 steps.", "18"),
        ("The answer to the question is about $1,200.50 for 2 people.", "2401/2"),
        ("The answer is, therefore, 9 of the 12.", "9"),
        ("The answer is x = -4, after 2 steps.", "-4"),
        ("The answer is five. It took 3 steps.", "5"),
        ("The answer is that she has 18 eggs. It took 3 steps.", "18"),
        ("The answer is found by adding 3 and 4. We get 7.", "7"),
        ("The answer is:\n\n$$\n42\n$$\nIt took 3 steps.", "42"),
        ("The answer is 2.5 million.", "2500000"),
        ("It costs $3 billion", "3000000000"),
        ("The answer is 5 or 6.", None),
        ("The answer is 3x.", None),
        ("The final answer is 72. The answer to part 1 is 3.", "72"),
        ("You might think the answer is 5, but we get 7.", "7"),
        ("If the answer is 5, then 2 are left over. So we need 7.", "7"),
        ("The answer is 12. No, the answer is 15. It took 3 steps.", "15"),
        ("The answer is 12. Actually, it should be 15 eggs. That took 3 days.", "15"),
        ("The answer is 12. That is wrong: 3 * 5 = 15.", "15"),
        (r"\boxed{12}. Wait, I misread. The answer is 15. It took 3 steps.", "15"),
        ("**Answer:** 18 dollars for the 3 days.", "18"),
        ("**Final Answer**: She makes $18 a day.\nThat took 3 steps.", "18"),
        ("## Answer\n18\n\n## Notes\nIt took 3 steps.", "18"),
        ("Answer: Janet has 16 eggs. She eats 3. She has 13 left.", "13"),
        ("Answer: 3 boxes hold 12 each. So there are 36.", "36"),
        ("18 is the answer, after 3 steps.", "18"),
        ("18\n\nShe sells 9 eggs at $2.", "18"),
        ("12\n+ 5\n= 17", "17"),
        ("1. Add 3 and 4.\n2. We get 7", "7"),
        ("<answer>14</answer>\nI checked it 2 times.", "14"),
        ("Use <answer></answer>. <ANSWER>\nIt is 14 apples.\n</ANSWER> Checked 2 times.", "14"),
        ('{"answer": 14, "confidence": 0.9}', "14"),
        ('```json\n{"why": "the answer is 3", "final_answer": "$1,400", "steps": 2}\n```', "1400"),
        ("{'answer': 14, 'confidence': 0.9}", "14"),
        ("Die Antwort ist 18. Es waren 3 Schritte.", "18"),
        ("答案是18个，共3步。", "18"),
        ("She makes 18.\n\nQuestion: Bob has 3 and 4.\nAnswer: 7", "18"),
        ("Question: What is 3 + 4?\nAnswer: 7", "7"),
        ("The answer is 18. Wait, is 3 the number of steps? Yes.", "18"),
        ("The answer is 18. Some get 20, but that is wrong, as 2 eggs break.", "18"),
        ("First I thought the answer is 20, but the answer is 18. It took 3 steps.", "18"),
        ("The answer is 20, but I forgot the 2 broken eggs, so it is 18.", "18"),
        ("The answer is 18. The answer to your second question is 3.", "18"),
        ("The answer is 18 for n = 3.", "18"),
        ("The answer was [18]. It took 3 steps.", "18"),
        ("Answer: 18 dollars a day. Explanation: 9 * 2 = 18, so 7 days give more.", "18"),
        ('{"answer": {"value": 18, "unit": "usd"}, "n": 3}', "18"),
        ("The answer is 18. Wait, I should add that it took 3 steps.", "18"),
        ("The answer is 12. Wait, no, 15. That took 3 steps.", "15"),
        ("1/0", None),
        ("none", None),
        pytest.param("0" * 5_000 + "7", "7", id="more digits than int() takes"),
        pytest.param("9" * 100_000, None, id="a loop of digits"),
    ],
)
def test_the_number_that_is_given(text, value):
    assert parse_number(extract_answer("number", text) or "") == (value and Fraction(value))


@given(st.integers(-(10**12), 10**12), st.sampled_from([",", "{,}", r",\!", r"\,", ""]), st.booleans())
def test_any_integer_is_read_back(number, separator, boxed):
    written = f"{number:,}".replace(",", separator)
    assert (
        parse_number(
            extract_answer("number", rf"\boxed{{{written}}} in 3 steps" if boxed else f"So {written}.")
        )
        == number
    )


QUESTION = "Which is the capital of France?\nA. Lyon\nB. Paris\nC. Nice\nD. Lille\nAnswer:"


@pytest.mark.parametrize(
    ("text", "letter"),
    [
        ("The answer is B.", "B"),
        (" b", "B"),
        ("(c)", "C"),
        ("A", "A"),
        ("B. Paris is on the Seine, unlike A and C.", "B"),
        ("A careful reading rules out two options. **Answer: (C)**", "C"),
        ("A careful reading gives D", "D"),
        ("I think the answer is A because of the river.", "A"),
        ("The correct option is **D**", "D"),
        ("The answer is option c.", "C"),
        ("The answer is A. No, the final answer is C.", "C"),
        ("A is wrong. B is correct.", "B"),
        ("It is not A, it is B.", "B"),
        ("The answer is not A.", None),
        (r"Not A. $\boxed{\text{(D) Lille}}$", "D"),
        ("答案是B。", "B"),
        ("It is Paris.", "B"),
        ("The answer is a city: Nice.", "C"),
        ("The answer is B, A is a smaller city.", "B"),
        ("The answer is A or B.", None),
        ("A, B, C or D", None),
        ("A. Lyon\nB. Paris\nC. Nice", None),
        ("A big city, I believe.", None),
        ("The answer is B. Do not select D, a small city.", "B"),
        ("The answer is B. A common wrong answer is C.", "B"),
        ("The answer is B. Many would choose D.", "B"),
        ("The answer is B, but D is tempting.", "B"),
        ("The answer is B and not D.", "B"),
        ("The answer is (B) Paris. Option A is Lyon.", "B"),
        ("The answer is A. Wait, B is correct.", "B"),
        ("The answer is A. Sorry, I meant C.", "C"),
        ("The answer is Paris. Lyon is smaller.", "B"),
        ("I would not choose A. B fits best.", "B"),
        ("Don't pick A. I'd go with C, not D.", "C"),
        ("B is the correct answer. D is a city too.", "B"),
        ("B. Do not select D.", "B"),
        ("A und C sind kleiner. Antwort: B", "B"),
        ("La réponse est B. D est plus petite.", "B"),
        ('{"answer": "B", "rejected": "D"}', "B"),
        ("<answer>b</answer> D came second.", "B"),
        (" B\n\nWhich metal is liquid?\nA. Iron\nB. Tin\nC. Mercury\nAnswer: C", "B"),
        ("The answer is B. The second best answer is C.", "B"),
        ("The answer is Paris (B). D is smaller.", "B"),
        ("Because.", None),
        ("", None),
    ],
)
def test_the_option_that_is_picked(text, letter):
    picked = extract_answer("choice", text, QUESTION)
    assert group_answers("choice", [picked]) == [letter]


@pytest.mark.parametrize(
    ("text", "right", "wrong"),
    [
        ("The inner part is True, and not True is False. So the answer is False.", "False", "True"),
        ("So the answer is invalid.", "invalid", "valid"),
        ("So the answer is ] } }.", "] } }", "] }"),
        ("So the answer is ( ) ].", "( ) ]", "( )"),
        ("The answer is ant, bee, cow.", "ant bee cow", "ant"),
        ("The answer is not plausible.", "not plausible", "plausible"),
        ("The answer is **Bergen**, not Oslo.", "Bergen", "Oslo"),
        ('The answer is "Bergen." But Oslo is larger.', "Bergen", "Oslo"),
        ("The answer is Bergen (Oslo is inland).", "Bergen", "Oslo"),
        ("The answer is Bergen because Oslo is inland.", "Bergen", "Oslo"),
        ("The answer is Bergen, Norway.", "Bergen", "Norway"),
        ("The answer is simple: Bergen. Oslo is inland.", "Bergen", "Oslo"),
        ("The answer is Oslo. Wait, it is Bergen.", "Bergen", "Oslo"),
        ("The answer is Oslo or Bergen.", "Oslo or Bergen", "Oslo"),
        ("So the answer is (A) or (D).", "(A) or (D)", "(A)"),
        ("The answer is William Shakespeare. Marlowe died.", "Shakespeare", "Marlowe"),
        ("The answer is the city of Paris rather than Lyon.", "Paris", "Lyon"),
        ("The answer is the South Pacific Ocean.", "South Pacific", "Pacific"),
        ("The answer is Mexico City.", "Mexico City", "Mexico"),
        ("The answer is carbon monoxide.", "carbon monoxide", "carbon"),
        ("The answer is Oslo and Bergen.", "Oslo and Bergen", "Bergen"),
        ("The answer is Bergen. Actually, it is a wet city near Oslo.", "Bergen", "Oslo"),
        ("The answer is no. No, it is not plausible at all.", "no", "yes"),
        ("B is a gas.", "B", "A"),
        ("The answer is the Nile.", "Nile", "Amazon"),
        ("The answer is New York.", "new york", "York"),
        ("The answer is John F. Kennedy. Nixon lost.", "John F. Kennedy", "Nixon"),
        ("The answer is St. Louis!", "St. Louis", "St"),
        ("The answer is vitamin C. It is in lemons.", "vitamin C", "lemons"),
        ("The answer is yes, he says no.", "Yes", "No"),
        ("So the answer is (B) Paris.", "(B)", "(A)"),
        ("The answer is $18.00 for 3 days.", "18", "3"),
        ("Bergen is the answer. Oslo is inland.", "Bergen", "Oslo"),
        ("Oslo is inland.\nAnswer: The port is Bergen, not Oslo.", "Bergen", "Oslo"),
        ("Answer: Let's think. The wettest city would be Bergen.", "Bergen", "Oslo"),
        ('{"answer": "Bergen", "other": "Oslo"}', "Bergen", "Oslo"),
        ('{"answer": false, "sure": true}', "False", "True"),
        (r"Oslo? No: $\boxed{\text{Bergen}}$", "Bergen", "Oslo"),
        ("<answer>Bergen</answer> Oslo is inland.", "Bergen", "Oslo"),
        ("上海很大。答案是北京。", "北京", "上海"),
        ("I know that it is Bergen's.", "Bergen", "no"),
        ("I can't, it is -2.5 or 15.", "15", "5"),
        (" ] ]", "] ]", "]"),
        ("I can't.", "can’t", "can"),
        ("中国的首都是北京。", "北京", "上海"),
        ("Bergen\n\nQ: And the capital?\nA: The answer is Oslo.", "Bergen", "Oslo"),
    ],
)
def test_a_text_answer(text, right, wrong):
    assert [Grader(Output(text, expected=each)).verdict().passed for each in (right, wrong)] == [True, False]


@pytest.mark.parametrize(
    ("check", "expected", "text", "given"),
    [
        ("number", "12", " There are 12 crates and", False),
        ("number", "12", "There are 12 crates. Each holds", False),
        ("number", "12", "12 crates hold", False),
        ("number", "12", "Answer: 12 crates hold", False),
        ("number", "12", "The answer is 12", False),
        ("number", "12", "The answer is 12 +", False),
        ("number", "12", r"So \boxed{12", False),
        ("number", "1", "1. First we add", False),
        ("number", "12", "The answer is 12. Let me check: 3 *", True),
        ("number", "12", "12\nThat is because 3", True),
        ("number", "12", " 12 crates. Each holds 5", True),
        ("number", "12", " 12", True),
        ("number", "12", '{"answer": 12, "why": "3 ti', True),
        ("number", "12", "There are 12 crates.\n\nQuestion: Bob has 3 and", True),
        ("choice", "B", " B", True),
        ("choice", "B", "B) Paris\nIt lies on", True),
        ("choice", "B", "Let us look at B, which", False),
        ("choice", "A", " A careful", False),
        ("choice", "A", "A. Lyon\nB. Par", False),
        ("answer", "True", "We have True and (not", False),
        ("answer", "Paris", "Paris and Lyon are", False),
        ("answer", "Paris", "Paris. It lies on", True),
        ("answer", "Yes", "Yes, it does. The reason", True),
        ("answer", "Paris", "Hm. The answer is Paris, which lies", True),
        ("math", "x+1", "We have $x+1$ and", False),
    ],
)
@pytest.mark.parametrize("reason", ["length", "context"])
def test_a_cut_output_is_right_only_if_it_gave_its_answer(check, expected, text, given, reason):
    assert Grader(Output(text, QUESTION, expected, check, finish_reason=reason)).verdict().passed == given


@pytest.mark.parametrize("check", ["answer", "number", "math", "choice"])
@pytest.mark.parametrize(
    "piece", ["The answer is ", "Answer: 5. Wait, ", "<answer>", r"\boxed{", '"answer": [', "\n", r"\(", "a "]
)
def test_a_long_loop_is_read_to_its_end(check, piece):
    text = piece * 500 + "\n<final_answer>7</final_answer>"
    assert extract_answer(check, text, "A. 6\nB. 7") in ("7", "B")


def graded(text, expected):
    return Grader(Output(text, expected=expected, check="math")).verdict()


@pytest.mark.slow
def test_equal_expressions():
    cases = [
        (r"Therefore $\boxed{0.5}$.", r"\frac{1}{2}", True),
        (r"Therefore $\boxed{\frac{1}{3}}$.", r"\frac{1}{2}", False),
        (r"$\boxed{\sqrt{8}}$", r"$2\sqrt{2}$", True),
        (r"$\boxed{\sqrt{8}}$", "2*sqrt(2)", True),
        (r"\boxed{(x+1)^2}", "x**2 + 2*x + 1", True),
        (r"\boxed{\frac{\pi}{2}}", "pi/2", True),
        (r"2\sqrt{2}", "2", False),
        (r"The answer is 2\sqrt{2}.", r"\sqrt{8}", True),
        ("So there are 12 ways.", "12", True),
        (r"So we get $x = \frac{3}{4}$.", "0.75", True),
        (r"$\boxed{1}$ and $\boxed{-2}$", "-2, 1", True),
        (r"First \boxed{1}, and then on reflection \boxed{2}", "2", True),
        (r"\boxed{(2, 1)}", "(1, 2)", False),
        (r"\boxed{\text{Evelyn}}", r"\text{Evelyn}", True),
        ("Her balance is -$5.", "-5", True),
        (r"\boxed{6.6e-34}", "1.6e-19", False),
        (r"\boxed{6.6e-34}", r"6.6 \times 10^{-34}", True),
        (r"\boxed{\frac{1}{3^{49}}}", r"\frac{1}{3^{50}}", False),
        (r"\boxed{(0.0000004, 1)}", "(0.0000002, 1)", False),
        (r"\boxed{10^{-30} x}", "10^{-31} x", False),
        (r"\boxed{0.0}", r"\frac{1}{10000000}", False),
        (r"\boxed{\frac{1}{2^{2009}}}", "2^{-2010}", False),
        (r"\boxed{\frac{1}{2^{2010}}}", "2^{-2010}", True),
        (r"\boxed{0.5000001}", r"\frac{1}{2}", False),
        (r"\boxed{3.14159265}", r"\pi", True),
        (r"\boxed{1.0000004}", "1", False),
        (r"\boxed{0.1234561}", "0.1234564", False),
        (r"\boxed{0.333333}", r"\frac{1}{3}", True),
        (r"\boxed{0.33}", r"\frac{1}{3}", False),
        (r"\boxed{52_9}", "52_8", False),
        (r"\boxed{52_{8}}", "52_8", True),
        (r"\boxed{1A_{16}}", "1B_{16}", False),
        (r"\boxed{2.5 \text{ million}}", "2.5", False),
        (r"The answer is $\frac{1}{2}$. But $x = 3$ took 2 steps.", "0.5", True),
        ("The answer is x + 1, since 2 cancels.", "1 + x", True),
        ("The answer is 3 or -3.", "3", False),
        (r'{"answer": "\\sqrt{8}", "steps": 2}', r"2\sqrt{2}", True),
        (r"<answer>\frac{1}{2}</answer> in 3 steps", "0.5", True),
        ("I cannot say.", "1", False),
    ]
    assert [(text, expected, graded(text, expected).passed) for text, expected, _ in cases] == cases
    assert graded(r"Thus $\boxed{\frac{1}{3}}$.", "1").extracted == r"\frac{1}{3}"


@pytest.mark.slow
def test_an_expression_that_takes_too_long_is_wrong_and_says_so(monkeypatch):
    monkeypatch.setattr(limits, "MATH_TIME", limits.MATH_TIME._replace(most=0.2))
    grade = graded(r"\boxed{9^{9^{9^{9}}}}", "1")
    assert grade.passed is False and grade.extracted.startswith("time-out")


@pytest.mark.parametrize(
    ("check", "same", "other"),
    [
        ("number", ["0.5", "1/2", r"\frac{1}{2}", ".50"], "5"),
        ("math", [r"\dfrac{\pi}{2}", r"\frac{ \pi }2"], r"\pi"),
        ("math", [r"\left( 1, 2 \right)", "(1,2)"], "(2,1)"),
        ("math", [r"\sqrt{18}", r"3\sqrt{2}", r"\sqrt{2}\cdot 3"], "5"),
        ("math", ["y=x+4", "x+4", "4+x"], "x"),
        (None, ["Paris, of course", "**paris**", "The capital is Paris"], "Lyon"),
        ("answer", ["William Shakespeare", "Shakespeare"], "Marlowe"),
        ("answer", ["18 eggs", "$18.00"], "19"),
        ("exact", ["Paris.", " paris"], "Lyon"),
    ],
)
def test_spellings_of_an_answer_vote_together(check, same, other):
    assert group_answers(check, [*same, other, None]) == [same[0]] * len(same) + [other, None]
    assert group_answers("contains", [other]) == [None]

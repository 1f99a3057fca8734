"""What the number, choice and math checks take as an output's answer."""

from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from experiments import limits
from experiments.metrics.answers.choices import picked_option
from experiments.metrics.answers.equal_answers import ballot
from experiments.metrics.answers.grading import Grader
from experiments.metrics.answers.numbers import final_number, parse_number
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
        ("1/0", None),
        ("none", None),
        pytest.param("0" * 5_000 + "7", "7", id="more digits than int() takes"),
        pytest.param("9" * 100_000, None, id="a loop of digits"),
    ],
)
def test_the_final_number(text, value):
    assert parse_number(final_number(text) or "") == (value and Fraction(value))


@given(st.integers(-(10**12), 10**12), st.sampled_from([",", "{,}", r",\!", r"\,", ""]), st.booleans())
def test_any_integer_is_read_back(number, separator, boxed):
    written = f"{number:,}".replace(",", separator)
    assert (
        parse_number(final_number(rf"\boxed{{{written}}} in 3 steps" if boxed else f"So {written}."))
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
        ("Because.", None),
        ("", None),
    ],
)
def test_the_option_that_is_picked(text, letter):
    assert picked_option(text, QUESTION) == letter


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
        ("exact", ["Paris.", " paris"], "Lyon"),
    ],
)
def test_spellings_of_an_answer_vote_together(check, same, other):
    assert len({ballot(check, each) for each in same} | {ballot(check, other), None}) == 3
    assert ballot("contains", other) is ballot(check, None) is None

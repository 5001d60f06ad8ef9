import random
import time

import pytest

from dsh_notebook.files.figures import figures, file_texts, unsourced_figures


@pytest.mark.parametrize(
    ("text", "source"),
    [
        ("38, or 37.6, or $37.62.", "37.62"),
        ("1,234,567.89 and 1.234.567,89 and 1 234 568 and 1'234'568", "1234567.891"),
        ("12,34,567", "1234567"),
        ("1234.5", "1.234,50 €"),
        ("37,62 €", "37.62"),
        ("1.234 Stück", "1234"),
        ("fell by 12.5, to -12.5, (12.50) or −$12.5", "-12.5"),
        ("-1200", "(1,200)"),
        ("from 10-20", "10\t20"),
        ("37.6% or 38 percent", "0.3762"),
        ("0.376", "37.6%"),
        ("$1.5 million, 1.5M, 1,500k, 150万元, 1.5e6", "1500321"),
        ("1500000 or 1.5", "about $1.5 million"),
        ("1亿2000万", "120000000"),
        ("150万元", "销售额(万元)\n150"),
        ("4.2 million", "Sales in millions\n4.2"),
        ("a 5m wall, 7 ms and 3千克", "5\t7\t3"),
        ("about 12,000", "12345"),
        (
            "3, 25, 312, 24 and 2500000",
            "Three, twenty-five, three hundred and twelve; two dozen. Two point five million",
        ),
        ("3 350 15000 3.5 2027 12", "三人，三百五十元，一万五，三点五，二〇二七年，十二月"),
        ("0.3", "百分之三十"),
        ("On 14 March 2026, March 14th, 2026, 14/03/2026 or 2026年3月14日", "2026-03-14T10:00"),
        ("in 2026, on 14 March", "14.03.2026"),
        ("2026-03-14", "the 14th March 2026"),
        ("共１２０件", "120"),
        ("items 4,5,6", "4\t5\t6"),
        ("0.00001", "1e-05"),
    ],
)
def test_a_figure_is_found_however_it_is_written(text, source):
    assert figures(text)
    assert unsourced_figures(text, [source]) == []


@pytest.mark.parametrize(
    ("text", "source", "expected"),
    [
        ("It is $73.62, not 37.62 or $73.62.", "37.62", ["73.62"]),
        ("37 or 37.7 or 40", "37.62", ["37", "37.7", "40"]),
        ("-5.5 and +3", "5.5\t-3", ["-5.5", "+3"]),
        ("1.5 billion", "1.5 million", ["1.5 billion"]),
        ("37.62 million", "37.62", ["37.62 million"]),
        ("234", "1,234", ["234"]),
        ("1,234 at 2.50", "1.234\t2.5", ["1,234"]),
        ("in 2000 and 2020", "2024", ["2000", "2020"]),
        ("2026-03-15", "2026-03-14\t15", ["2026-03-15"]),
        ("3.76%", "0.376", ["3.76%"]),
        ("合计为73.62元", "37.62", ["73.62"]),
        ("_73.62_ in v1.2.3", "37.62", ["73.62"]),
        ("Marketing 5, 2026", "2026", ["5"]),
        ("USD300", "E300", ["300"]),
        ("20", "twenty-five", ["20"]),
        ("## 2026 in review", "", ["2026"]),
    ],
)
def test_a_figure_that_no_source_holds_is_listed(text, source, expected):
    assert unsourced_figures(text, [source]) == expected


def test_numbering_links_and_names_are_no_figures():
    text = (
        "## 1. Sales in Q3\n### 2.1 Details\n1. First\n2) the 3rd[^4]\n3、第5名\n"
        "![chart](out/2026-01-02.png) from sales_2026.csv, 2026-01-02.xlsx and https://a.test/77\n"
        '<img width="400">\n\n| # | name |\n|---|---|\n| 1 | a |\n| 2 | b |\n'
    )
    assert figures(text) == []


def test_commas_between_values_are_not_read_as_marks(tmp_path):
    for name, content in {"t.csv": "a,b\n12,345\n", "t.json": "[12,345]"}.items():
        (tmp_path / name).write_text(content)
        sources = file_texts(name, tmp_path / name)
        assert unsourced_figures("12 and 345, not 12345", sources) == ["12345"]


def test_any_rounding_is_found_and_a_changed_digit_is_not():
    rng = random.Random(5)
    for _ in range(300):
        value, places = rng.uniform(1, 10 ** rng.randint(1, 8)), rng.choice([1, 2, 4])
        marks = str.maketrans(",.", rng.choice([",.", ".,", " ,", "'."]))
        right, wrong = (f"{v:,.{places}f}".translate(marks) for v in (value, value + 10**-places))
        assert unsourced_figures(f"It is {right}, not {wrong}.", [repr(value)]) == [wrong]


def test_any_text_holds_its_own_figures():
    rng = random.Random(6)
    pieces = [*"0123456789" * 2, *".,' -+%($\n万亿三十点em", " million", "and ", "one "]
    for _ in range(1_000):
        text = "".join(rng.choices(pieces, k=rng.randint(1, 8)))
        assert unsourced_figures(text, [text]) == [], text


def test_a_million_cells_take_seconds():
    cells = (f"{n * 1.37:.2f}" if n % 4 else "north" for n in range(1_000_000))
    start = time.process_time()
    assert unsourced_figures("1,369,998.63 and 0.123", cells) == ["0.123"]
    assert time.process_time() - start < 10

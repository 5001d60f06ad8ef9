from dsh_notebook.models.tokens import estimate_tokens


def test_digits_and_chinese_count_for_more_than_english():
    assert estimate_tokens("") == 0
    assert estimate_tokens("the rain in the plain") == 5
    assert estimate_tokens("2024-01-31,12.5") == 15
    assert estimate_tokens("销售报告") == 8

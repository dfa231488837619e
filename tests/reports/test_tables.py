"""Tables for the terminal and for LaTeX show each cell as the text that it is."""

from spikeport.results.tables import Column, Table
from spikeport.results.terminal import grid

COLUMNS = [Column("name", "Name", str), Column("value", "µJ", str)]


def latex_rows(rows):
    lines = Table("name", "Title", COLUMNS, rows).to_latex().splitlines()
    assert (lines[1], lines[-1]) == (r"\begin{tabular}{lr}", r"\end{tabular}}")
    return [" ".join(line.split()) for line in lines[2:-1] if line != r"\hline"]


def test_cells_are_padded_and_never_read_as_numbers_or_rules():
    rows = [["Name", "Value"], ["007", "1e3"], ["\x01", "0.50"], ["a\nb", "1"]]
    assert grid(rows) == "Name  Value\n007     1e3\n       0.50\na b       1"


def test_a_long_table_says_how_many_rows_it_hides():
    *_, last, note = grid([["Row"], *([str(k)] for k in range(26))]).splitlines()
    assert last == "23"
    assert note.startswith("… and 2 more")


def test_a_users_text_stays_text_in_latex():
    assert latex_rows([["[a]\n*|", None], [r"\x{1}_#&%$", "007"]]) == [
        r"Name & $\mu$J \\",
        r"{[}a] {*}\textbar{} & -- \\",
        r"\textbackslash{}x\{1\}\_\#\&\%\$ & 007 \\",
    ]
    assert latex_rows([])[0] == r"Name & $\mu$J \\"

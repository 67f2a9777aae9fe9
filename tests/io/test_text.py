import itertools

import numpy as np
import pytest

from io_support import assert_holds, signal
from warpband import InputError, io

X = signal(40)


def table(header, row, start=0):
    rows = [row.format(i=z.real, q=z.imag, k=k, t=k / 8e8) for k, z in enumerate(X.tolist(), start)]
    return "\n".join([header, *rows] if header else rows) + "\n"


@pytest.fixture
def saved(tmp_path):
    def saved(text, encoding="utf-8", name="signal.csv"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return saved


SHAPES = [
    ("I|Q", "{i}|{q}"),
    ("", "{i}|{q}"),
    ("q|i", "{q}|{i}"),
    ("REAL|IMAG", "{i:.9E}|{q:.9E}"),
    ("Im|Re", "{q:+}|{i:+}"),
    ("i|re|im", "{k}|{i}|{q}"),
    ("Index|Imaginary|Real", "{k}|{q}|{i}"),
    ("Time (s)|I (V)|Q (V)", "{t:.4e}|{i}|{q}"),
    ('"In-phase"|"Quadrature"', '"{i}"|"{q}"'),
    ("I|Q|marker", "{i}|{q}|0"),
    ("", "{k}|{i}|{q}"),
    ("", "{t:.4e}|{i}|{q}"),
    ("", "{i}{q:+}i"),
    ("", "{i} + {q}j"),
    ("n|x", "{k}|{i}{q:+}i"),
    ("", "{k}|({i}{q:+}j)"),
]
DIALECTS = [(d, ".") for d in (",", ", ", ";", "\t", " ", "   ")] + [(d, ",") for d in ";\t "]
ABOVE = [
    "",
    "Capture 3, 200 MHz\n2025-01-31\n\n",
    "# I and Q of port 2\n% 800e6\n",
    "Points;40\n\n",
]


@pytest.mark.parametrize(("header", "row"), SHAPES)
def test_every_dialect_and_title_reads_the_same(saved, header, row):
    for (delimiter, mark), above in itertools.product(DIALECTS, ABOVE):
        text = above + table(header, row).replace(".", mark).replace("|", delimiter)
        np.testing.assert_array_equal(io.read(saved(text)).samples, [X], err_msg=text[:120])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("end", ["\r\n", "\r", "\n\n,\n"])
def test_encodings_line_ends_and_empty_rows(saved, encoding, end):
    text = "Verstärker, 3 µs\n" + table("Q,I", "{q},{i}")
    assert_holds(saved(text.replace("\n", end), encoding), X)


@pytest.mark.parametrize(
    "text",
    [
        table("# Q,I", "{q} {i}"),
        table("% Columns: Q, I", "{q},{i}"),
        table("QDATA,IDATA,note\n# none made", "{q},{i}"),
        table("InputZoom,TRUE\nXDelta,1.25E-09\nY", "{i},{q}"),
        table("I,Q\nV,V", "{i},{q}"),
        table("I,Q\n-,-", "{i},{q}"),
        table(",I,Q", "{k},{i},{q}"),
        table(",0,1", "{k},{i},{q}"),
        "\n".join(
            table(*each).replace("\n", ",") for each in [(" ", "{k}"), ("0", "{i}"), ("1", "{q}")]
        ),
        table("# Created by Octave 8.4.0\n# name: x\n# type: complex matrix", " ({i},{q})"),
        table('"","Q","I"', '"{k}",{q},{i}', start=1),
        table("sep=;\nI;Q;;", "{i};{q};;"),
        table("time,I,Q", "2025-01-31 10:00:{k:02},{i},{q}"),
        table("I,Q", "{i},{q}\n# checked"),
        table("", "({i},{q})"),
        table("", " ({i}+{q}j)"),
        table("", '"{i}","{q}"').replace(".", ","),
        table("I,Q", "{i},{q}").replace("-", "\N{MINUS SIGN}"),
        table("", "{i}{q:+}i").replace("\n", ","),
        table("", "{i}{q:+}i").replace("\n", ";").replace(".", ","),
        table("", "{i}").replace("\n", " ") + "\n" + table("", "{q}").replace("\n", " "),
        table("Q", "{q}").replace("\n", ",") + "\n" + table("I", "{i}").replace("\n", ","),
    ],
    ids=lambda text: text[:20],
)
def test_what_other_programs_write(saved, text):
    assert_holds(saved(text), X)


@pytest.mark.parametrize("name", ["a.CSV", "a.txt", "a.dat", "a"])
def test_text_is_recognised_under_any_name(saved, name):
    assert_holds(saved(table("I,Q", "{i},{q}"), "utf-16", name), X)


@pytest.mark.parametrize(
    "text",
    [
        table("", "{i}"),
        table("", "{i}").replace(".", ","),
        table("sample", "{i}").replace(".", ","),
        table("", "{k},{i}"),
        table("t,level,remarks", "{t},{i},good"),
        table("", "{i}").replace("\n", ","),
        table("", "{i}\n"),
    ],
    ids=lambda text: text[:20],
)
def test_real_vectors(saved, text):
    assert_holds(saved(text), X.real)


def test_the_header_that_pandas_makes_up_is_dropped_with_a_warning(saved):
    with pytest.warns(UserWarning, match="line 1 .* header"):
        assert_holds(saved(table("0,1", "{i},{q}")), X)
    assert io.read(saved("0,1\n0.7,0.7\n1,0\n0.7,-0.7\n")).samples[0, 0] == 1j


def test_the_zero_above_a_column_of_pandas(saved):
    with pytest.warns(UserWarning, match="line 1 .* taken for a header"):
        assert_holds(saved(table("0", "({i}{q:+}j)")), X)
    with pytest.warns(UserWarning, match="line 1 .* taken for a sample"):
        assert_holds(saved(table("0", "{i}")), np.append(np.float32(0), X.real))
    row = [table("", each).replace("\n", ",") for each in ("{k}", "({i}{q:+}j)")]
    with pytest.warns(UserWarning, match="line 1 .* taken for a header"):
        assert_holds(saved("\n".join(row)), X)


def test_a_gap_in_one_column_is_skipped_with_a_warning(saved):
    with pytest.warns(UserWarning, match="line 4 .* empty cell"):
        assert_holds(
            saved(table("llr\n0.5\n0.5\n", "{i}")), np.append(np.float32([0.5, 0.5]), X.real)
        )


def test_a_time_with_few_digits_is_no_signal(saved):
    x = signal(1000).real
    assert_holds(saved("".join(f"{k / 8e8:.2e},{v}\n" for k, v in enumerate(x.tolist()))), x)


def test_options_settle_what_is_ambiguous(saved):
    both = saved(table("I_in,Q_in,I_out,Q_out", "{i},{q},{q},{i}"))
    with pytest.raises(InputError, match=r"several signals.*'I_in'.*variable="):
        io.read(both)
    assert_holds(both, X, variable="in")
    assert_holds(both, X, variable="q_out,I_out")
    bare = saved(table("", "{i},{q},{q},{i}"))
    with pytest.raises(InputError, match=r"4 series.*variable=.*channels="):
        io.read(bare)
    assert_holds(bare, X, variable="4,3")
    assert_holds(bare, [X, X.imag + 1j * X.real], channels=2)
    assert_holds(saved(table("", "{i}\n{q}")), X, dtype="cf32")
    counts = saved("127,131\n119,125\n140,12\n")
    with pytest.raises(InputError, match=r"line 1.*decimal comma.*dtype="):
        io.read(counts)
    assert io.read(counts, dtype="cf32").samples[0, 0] == 127 + 131j
    assert io.read(counts, dtype="rf32").samples[0, 0] == np.float32(127.131)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (table("I,Q\n0.5,", "{i},{q}"), "line 2, column 2: the cell is empty"),
        (table(",0.5", "{i},{q}"), "line 1, column 1: the cell is empty"),
        (table("I,Q", "{i},{q}") + "0.5", "line 42, column 2: the cell is empty"),
        (table("N/A,0.5", "{i},{q}"), "line 1, column 1: 'N/A' is not a number"),
        (table("ca. 0.125,0.5", "{i},{q}"), "line 1, column 1: 'ca. 0.125'"),
        (table("I,Q\n#DIV/0!,0.5", "{i},{q}"), "line 2, column 1: '#DIV/0!'"),
        (table("I,Q", "{i},{q}") + "NaN,1", "line 42, column 1: 'NaN'"),
        (table("I,Q", "{i},{q}") + "1_0,1", "line 42, column 1: '1_0'"),
        (table("I,Q", "{i},{q}") + "1e39,1", "float32's range"),
        (table("I,Q", "{i},{q}") + "1,2,3", "line 42 has 3 cells"),
        (table("I,Q", "{i},{q}").replace(".", ","), "line 2 has 4 cells"),
        (table("I;Q", "{i};{q}") + "1,234;0.5", "line 42.*decimal mark"),
        ("I;Q\n1.234;567\n-12.001;4\n", "thousands separator"),
        (table("n,I,Q", "{k},{i},{q}") + "Total,1,2", "line 42, column 1: 'Total'"),
        (table("t,I,Q", "{t},{i},{q}") + "Mean,1,2", "line 42, column 1: 'Mean'"),
        (table("", "{k},{i},{q}") + "41,1,2", "line 41, column 1: '41' does not continue"),
        (table("Q I", "{k} {q} {i}"), "line 2 has 3 cells"),
        (table("I,other", "{i},{q}"), "does not continue the index"),
        (table("magnitude,phase", "{i},{q}"), "several signals"),
        (table("# mag phase", "{i} {q}"), "several signals"),
        (table("I,Q,I,Q", "{i},{q},{i},{q}"), "several signals"),
        (table("   1.0e-03 *\n", "{i}{q:+}i"), "line 1"),
        ("I,1,2,3,4\nQ,1,2,,4\n", "line 2, column 4: the cell is empty"),
        (table("llr", "{i}") + '""\n1.5\n', "line 42, column 1: the cell is empty"),
        (table('llr\n""', "{i}"), "line 2, column 1: the cell is empty"),
        (table("# Created by Octave\n# name: fs\n1e6\n# name: x", "({i},{q})"), "line 4.*-v7"),
        ("I,Q\n", "no rows of numbers"),
        ("I,Q\n1,2\n\0\0\0", "binary data"),
    ],
    ids=lambda value: value[-24:],
)
def test_nothing_is_misread_silently(saved, text, cause):
    with pytest.raises(InputError, match=f"signal.csv.*{cause}"):
        io.read(saved(text))


def test_a_table_longer_than_what_is_looked_at_first(tmp_path):
    x = signal(40_000)
    rows = np.column_stack([np.arange(len(x)), x.real, x.imag])
    np.savetxt(tmp_path / "long.csv", rows, "%.9g", ",")
    assert_holds(tmp_path / "long.csv", x)
    with (tmp_path / "long.csv").open("a") as file:
        file.write("40000,1\n")
    with pytest.raises(InputError, match="line 40001, column 3"):
        io.read(tmp_path / "long.csv", count=1)


def test_named_rows_without_numbers_are_refused(tmp_path):
    (tmp_path / "a.csv").write_text("4\nQ\n1\nI\n0\n")
    with pytest.raises(InputError, match="no numbers beside the names"):
        io.read(tmp_path / "a.csv")

import itertools

import numpy as np
import pytest

from signals_support import assert_holds, signal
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
    ("I|Q", "{k}|{i}|{q}"),
    ('"V1"|"V2"', '"{k}"|{i}|{q}'),
    ("0|1", "{k}|{i}|{q}"),
    ("i|I|Q", "{k}|{i}|{q}"),
    ("", "{i}{q:+}i"),
    ("", "{i} + {q}j"),
    ("n|x", "{k}|{i}{q:+}i"),
    ("|0", "{k}|({i}{q:+}j)"),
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
@pytest.mark.parametrize("end", ["\r\n", "\r", "\r\r\n", "\n\n,\n"])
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
        table("", "{i},{q}").replace("\n", " # start\n", 1),
        table('XDelta, 1e-08\nXUnit, "Sec"\nYUnit, "V"', "{i},{q}"),
        table("Gain,3\nAverages,16", "{i},{q}"),
        table("Gain,3.5\nOffset,0.25", "{i},{q}"),
        table("Sample Interval,1e-9\n", "{i} {q}"),
        table("2.4 GHz capture of the amplifier", "{i},{q}"),
        table('"","V1","V2"', '"{k}",{i},{q}', start=1),
        table("I,Q,note", "{i},{q}")
        .replace("\n", ",see the log\n", 3)
        .replace(",see the log", "", 1),
        table("          I         Q", "{k:<3} {i:10} {q:10}"),
        str(X[:, None].view("f4").tolist()),
        str(X.tolist()),
        str(X),
        repr(X[:, None].view("f4").astype(float)),
        table("# amplifier phase noise\nTime,10:00:00\nPort 2", "{i} {q}"),
        table("   I   Q\nn", "{k} {i} {q}"),
        table("I,Q\n----,----", "{i},{q}"),
        table(",0,1", "{k},{i},{q}"),
        table("| I | Q |\n|---|---:|", "| {i} | {q} |"),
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
        table('"x"', '"{k}" {i}', start=1),
        f"{X.real.tolist()}\n",
        f"llr = {np.array2string(X.real, precision=7)}\n",
        table("", "{i} % value {k}"),
        table("t,level,remarks", "{t},{i},good"),
        table("", "{i}").replace("\n", ","),
        table("", "{i}\n"),
    ],
    ids=lambda text: text[:20],
)
def test_real_vectors(saved, text):
    assert_holds(saved(text), X.real)


@pytest.mark.parametrize(
    ("header", "row", "values"),
    [("0,1", "{i},{q}", X), ("0", "{i}", X.real), ("0", "({i}{q:+}j)", X)],
)
def test_a_first_line_that_may_be_pandas_header_needs_the_option(saved, header, row, values):
    path = saved(table(header, row))
    for read in io.read, io.read_array:
        with pytest.raises(InputError, match=r"line 1 .*header=True or header=False"):
            read(path)
    assert_holds(path, values, header=True)
    first = values.dtype.type(1j if "," in header else 0)
    assert_holds(path, np.append(first, values), header=False)


@pytest.mark.parametrize("values", [np.arange(12.0).reshape(4, 3), np.arange(9), [[5, 1], [1, 7]]])
def test_a_written_table_reads_back_whole(tmp_path, values):
    io.write_array(tmp_path / "a.csv", values)
    np.testing.assert_array_equal(io.read_array(tmp_path / "a.csv").squeeze(), values)


@pytest.mark.parametrize(
    ("header", "row", "empty", "values"), [("llr", "{i}", "", X.real), ("I,Q", "{i},{q}", ",", X)]
)
def test_an_empty_row_may_be_a_missing_sample(saved, header, row, empty, values):
    lines = table(header, row).splitlines()
    path = saved("\n".join([*lines[:9], empty, *lines[9:]]))
    with pytest.raises(InputError, match=r"line 10 is empty.*skip_gaps"):
        io.read(path)
    assert_holds(path, values, skip_gaps=True)
    assert_holds(saved("\n".join([*lines, empty, empty])), values)


@pytest.mark.parametrize("first", ["{k}.0", "{t:.1e}"])
def test_a_rising_column_without_a_name_is_neither_dropped_nor_taken(saved, first):
    path = saved(table("", first + ",{i}"))
    with pytest.raises(InputError, match=r"index or a time.*variable="):
        io.read(path)
    assert_holds(path, X.real, variable="2")
    assert io.read(path, variable="1,2").samples.imag.tolist() == [X.real.tolist()]
    path = saved(table("", first + ",{i},{q}"))
    with pytest.raises(InputError, match=r"3 series.*variable="):
        io.read(path)
    assert_holds(path, X, variable="2,3")
    assert_holds(path, X, variable="2-3")


@pytest.mark.parametrize("name", ["a.csv", "a.npy", "a.mat"])
@pytest.mark.parametrize("unit", ["rad", "deg"])
def test_columns_without_names_that_look_polar_or_timed_need_an_option(tmp_path, name, unit):
    path = tmp_path / name
    polar = np.stack([abs(X), np.angle(X, deg=unit == "deg")], axis=1)
    io.write_array(path, polar)
    with pytest.raises(InputError, match=r"magnitude and phase.*polar=.*variable="):
        io.read(path)
    np.testing.assert_allclose(io.read(path, polar=unit).samples, [X], atol=1e-5)
    np.testing.assert_allclose(io.read(path, variable="1,2").samples, [polar @ [1, 1j]], 1e-6)
    io.write_array(path, np.stack([np.arange(len(X)) / 8e8, X.real], axis=1))
    with pytest.raises(InputError, match=r"index or a time.*variable="):
        io.read(path)
    assert_holds(path, X.real, variable="2")


@pytest.mark.parametrize("delimiter", ";\t")
def test_decimal_commas_after_a_long_silence(saved, delimiter):
    text = "0|0\n" * 2500 + table("", "{i}|{q}").replace(".", ",")
    assert_holds(saved(text.replace("|", delimiter)), np.pad(X, (2500, 0)))


@pytest.mark.parametrize(
    ("above", "rate_hz", "frequency_hz"),
    [
        ("InputCenter\t3500000000\nXDelta\t7.8125e-09\nXUnit\tSec\nY", 128e6, 3.5e9),
        ("Ch1_Clock[Hz];3,2000000E+007\nCh1_CenterFrequency[Hz];2,14E+009\n", 32e6, 2.14e9),
        ("# Sample rate: 30.72 MHz\n# fc = 3.5 GHz", 30.72e6, 3.5e9),
        ("Sample Rate (MS/s),100\nI,Q", 100e6, None),
        ("# fs = 2 * bandwidth", None, None),
    ],
)
def test_a_stated_rate_is_used(saved, above, rate_hz, frequency_hz):
    recording = assert_holds(saved(table(above, "{i},{q}")), X)
    assert recording.sample_rate_hz == pytest.approx(rate_hz)
    assert recording.center_frequency_hz == pytest.approx(frequency_hz)


@pytest.mark.parametrize(
    ("header", "row", "polar"),
    [
        ("Format;polar\nEndHeaderSection;\nA_I;A_Q", "{size};{rad}", None),
        ("Magnitude (V),Ph (rad)\n", "{size},{rad}", None),
        ("Linear Magnitude  Phase (deg)", "{size} {deg}", None),
        ("phase_deg,mag_dB", "{deg},{db}", None),
        ("Magnitude,Phase\nV,deg", "{size},{deg}", "deg"),
        ("Magnitude,Phase\nBEGIN", "{size},{rad}", "rad"),
        ("# amp,ph", "{size},{deg}", "deg"),
        ("", "{size},{rad}", "rad"),
    ],
)
def test_magnitude_and_phase(saved, header, row, polar):
    forms = zip(abs(X), 20 * np.log10(abs(X)), np.angle(X), np.angle(X, deg=True), strict=True)
    rows = [row.format(size=size, db=db, rad=rad, deg=deg) for size, db, rad, deg in forms]
    path = saved("\n".join([header, *rows]))
    np.testing.assert_allclose(io.read(path, polar=polar).samples, [X], atol=1e-5)


@pytest.mark.parametrize(
    ("words", "spelling", "cause"),
    [
        ("hex16", "{:04x}", "hex"),
        ("hex12", "0x{:X}", "hex"),
        ("bin12", "{:012b}", "binary.*bin12"),
        ("bin12", "{:b}", "binary.*bin12"),
        ("dec16", "{}", "signed.*dec16"),
        ("dec12", "{}", "signed.*dec12"),
    ],
)
@pytest.mark.parametrize("header", ["", "adc_i[15:0],adc_q[15:0]\nRadix - HEX,HEX"])
def test_words_in_twos_complement_need_the_option(saved, words, spelling, cause, header):
    x = 1024 * signal(200)
    pairs = x[:, None].view("f4").astype(int) % 2 ** int(words[3:])
    path = saved("\n".join([header, *(",".join(map(spelling.format, pair)) for pair in pairs)]))
    with pytest.raises(InputError, match=f"(?=.*words=).*{cause}"):
        io.read(path, dtype="cf32")
    assert_holds(path, x, words=words)
    assert_holds(path, (pairs @ [1, 1j]), words=f"u{words}")
    with pytest.raises(InputError, match=r"line \d+, column \d: .* does not fit words="):
        io.read(path, words=f"{words[:3]}8")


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
        (table("n,I,Q", "{k},{i},{q}") + "41,1,2", "line 42, column 1: 41 does not continue"),
        (table("t,I,Q", "{t},{i},{q}") + f"{41 / 8e8},1,2", "line 42, .* does not continue"),
        (table("time,I,Q", "10:00:{k:02},{i},{q}") + "Mean,1,2", "line 42, column 1: 'Mean'"),
        (table("Q I", "{t} {q} {i}"), "line 2 has 3 cells"),
        (table("I,Q\n--,--", "{i},{q}"), "line 2, column 1: '--'"),
        (table("n,llr\n0,ERR", "{k},{i}", start=1), "line 2, column 2: 'ERR'"),
        (table("n,llr\n0,", "{k},{i}", start=1), "line 2, column 2: the cell is empty"),
        (table("Q,I\nlost,lost", "{i},{q}"), "line 2, column 2: 'lost'"),
        (table("n,level", "{k},"), "line 2, column 2: the cell is empty"),
        (table("oops,0.5", "{i},{q}"), "line 1, column 1: 'oops'.*header=True"),
        (table("drive,level\noops,0.5", "{i},{q}"), "several signals"),
        (table("Input voltage,Output voltage\n", "{i},{q}"), "several signals.*variable="),
        (table("I,Q\n0.5,missing", "{i},{q}"), "line 2, column 2: 'missing'"),
        (table("", "{i}V,{q}"), "line 1, column 1"),
        (
            table("", "{i},{q},{i}") + table("second", "{i},{q}") * 1 + table("", "{i},{q}"),
            "before line 42",
        ),
        (table("I,Q", "{i},{q}") + "1.#IND,1", "line 42, column 1"),
        (table("I,other", "{i},{q}"), "does not continue the index"),
        (table("magnitude,phase", "{i},{q}"), "'phase' has no unit.*polar="),
        (table("# mag phase", "{i} {q}"), "'phase' has no unit.*polar="),
        (table("Magnitude and phase of port 1", "{i},{q}"), "title says.*polar="),
        (table("I,Q,I,Q", "{i},{q},{i},{q}"), "several signals"),
        (table("   1.0e-03 *", "{i}{q:+}i"), "line 1"),
        ("I,1,2,3,4\nQ,1,2,,4\n", "line 2, column 4: the cell is empty"),
        (table("llr", "{i}") + '""\n1.5\n', "line 42 is empty"),
        (table('llr\n""', "{i}"), "line 2 is empty"),
        (table("# Created by Octave\n# name: fs\n1e6\n# name: x", "({i},{q})"), "-v7"),
        (str(np.tile(X, 30)), "'...' is not a number"),
        ("0.5,0.25,lost,1.5,0.75\n", "column 3: 'lost'"),
        (table("I (mV),Q (V)", "{i},{q}"), "differ in unit"),
        (table("mag,phase (mrad)", "{i},{q}"), "has no unit"),
        (table("1000000 40", "{i} {q}"), "line 1 .*a count or a rate.*header="),
        (table("40", "{i}"), "line 1 .*a count or a rate.*header="),
        (table("I,Q", '"{i}","{q}"') + '"0.5","0.2', "line 42, .* not a number"),
        (table("llr\nabout 0.125", "{i}"), "line 2"),
        ("[0.5, 0.25, 1.5, 0.75, 0.1", "column 1"),
        ("I,Q\n", "no rows of numbers"),
        ("I,Q\n1,2\n\0\0\0", "binary data"),
    ],
    ids=lambda value: value[-24:],
)
def test_nothing_is_misread_silently(saved, text, cause):
    with pytest.raises(InputError, match=f"signal.csv.*{cause}"):
        io.read(saved(text))


def test_what_may_be_a_title_is_read_with_the_option_that_its_refusal_names(saved):
    assert_holds(saved(table("Amplifier output, left port\n", "{i},{q}")), X, variable="1,2")
    assert_holds(saved(table("Gain,3.5", "{i},{q}")), X, header=True)


def test_a_long_table_is_exact_and_a_lost_row_is_found_by_its_line(saved):
    x = signal(30_000)
    lines = [
        "n;I;Q",
        *(f"{k};{z.real};{z.imag}".replace(".", ",") for k, z in enumerate(x.tolist())),
    ]
    assert_holds(saved("\r\n".join(lines), "utf-16"), x)
    with pytest.raises(InputError, match="line 25001, column 1: 25000 does not continue"):
        io.read(saved("\n".join(lines[:25_000] + lines[25_001:])))

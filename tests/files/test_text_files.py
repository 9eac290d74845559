import csv
import re
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import certify as ct
from certify.files.data import read_data
from certify.files.output import write_table
from certify.files.spikes import read_spikes, write_spikes


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("text") / "table.csv"

    def save(content):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.mark.parametrize(
    "content",
    [
        "position,amplitude\n0.5,1\n1250.25,-2.5\n",
        "\ufeffPosition (µm), Amplitude\r\n0.5, 1\r\n1250.25, -2.5",
        "position (µm),amplitude\r0.5,1\r1250.25,-2.5".encode("cp1252"),
        "sep=;\nposition;amplitude\n0,5;1\n1.250,25;−2,5\n",
        '"position","amplitude"\n"0.5","1"\n"1,250.25","-2.5"\n',
        'position,amplitude\n"0,5",1\n"1250,25","-2,5"\n',
        "Run 7, 2 spikes\n\nposition,amplitude,,\n0.5,1,,\n,,,\n1250.25,-2.5,,\n\n",
        ',amplitude,note,x\n0,1,"a, b",0.5\n1,-2.5,,1250.25\n',
        "# amplitude position\n1 5e-1\n# a remark\n-2.5 1.25025D+03\n",
        "x [nm]   a\n 0,5    1\n 1250,25  -2,5\n",
        'note,x,a\n"two\r\nlines, ""quoted""",0.5,1\n"",1250.25,-2.5\n',
        "# x [nm] a\n0.5 1\n1250.25 -2.5\n",
        "0.5\t1\n1 250.25\t-2.5\n",
    ],
)
def test_spikes_as_people_save_them(saved, content):
    spikes = read_spikes(saved(content))
    assert spikes.to_dict() == {"positions": [0.5, 1250.25], "amplitudes": [1, -2.5]}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("position\n1\n".encode("utf-16"), "UTF-16"),
        ("position,amplitdue\n1,2\n", "'amplitdue'"),
        ("position,amplitude,phase\n1,2,90\n", "amplitude_imag"),
        ("position,amplitude,weight\n1,2,3\n", "mean the same"),
        ("time,amplitude\n1,2\n", "no column of positions"),
        ("0.85,1.13\n", "needs a header"),
        ("position,amplitude\n0.5,1\n1.5,(2.5)\n", "line 3, column 'amplitude': '(2.5)'"),
        ("position,amplitude\n0.5,\n1.5,2\n2.5,1\n", "line 2"),
        ("position,amplitude\n0.5,1\n1,5,2\n2.5,1\n", "line 3"),
        ("position;amplitude\n1,234;1\n", "decimals or thousands"),
        ("position;amplitude\n1.5;1\n2,5;1\n", "decimal mark"),
        ("position\n0,5\n1,5\n", "set decimal to comma"),
        ("name,position\np,1\nq,2\nTotal,3\n", "line 4 sums up"),
        ("position\n1+2j\n", "must be real"),
        ("frame,row,column\n1,2,3\n2,2,3\n", "frames 1 to 2"),
        ("frame,x [nm],y [nm]\n1,2,3\n", "pixel size"),
    ],
)
def test_doubtful_spikes_are_refused_with_the_cause(saved, content, cause):
    with pytest.raises(ct.InputError, match=re.escape(cause)):
        read_spikes(saved(content))


def test_axes_frames_and_thunderstorms_origin(saved):
    storm = saved('"id","frame","x [nm]","y [nm]","intensity [photon]"\n1,1,50,250,7\n2,2,0,0,1\n')
    assert read_spikes(storm, frame=1, pixel_size=100).to_dict() == {
        "positions": [[2, 0]],
        "amplitudes": [7],
    }
    assert read_spikes(saved("frame,x [px],y [px]\n1,0.5,2.5\n")).positions.tolist() == [[2, 0]]
    plain = saved("y,x\n1,2\n")
    assert read_spikes(plain).positions.tolist() == [[2, 1]]
    assert read_spikes(plain, picture=True).positions.tolist() == [[1, 2]]
    with pytest.raises(ct.InputError, match="problem is 1-D"):
        read_spikes(plain, dimension=1)


FLOATS = st.floats(-1e150, 1e150)


@given(st.integers(1, 3), st.lists(st.tuples(*[FLOATS] * 5), max_size=4), st.booleans())
def test_written_spikes_read_back_exactly(saved, dimension, rows, is_complex):
    table = np.reshape(rows, (-1, 5))
    spikes = ct.Spikes(table[:, :dimension], table[:, 3] + (1j * table[:, 4] if is_complex else 0))
    write_spikes(path := saved(""), spikes)
    found = read_spikes(path)
    np.testing.assert_array_equal(found.positions, spikes.positions)
    np.testing.assert_array_equal(found.amplitudes, spikes.amplitudes)


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("1.5 -2\n0 3\n", {"signal": True}),
        ("t,y_imag,Real part\n0,-2,1.5\n1,3,0\n", {}),
        (" (1.5e+00-2.0e+00j)\n (0.0e+00+3.0e+00j)\n", {}),
        ("1.5 - 2i,0 + 3i\n", {}),
        (",0,1\n0,1.5,-2\n1,0,3\n", {"signal": True}),
        ("when;u [V];v [V]\nMon;1,5;-2\nTue;0;3\n", {"columns": ["u", 3]}),
    ],
)
def test_complex_data(saved, content, options):
    assert read_data(saved(content), **options).tolist() == [1.5 - 2j, 3j]


def test_decimal_settles_a_doubt(saved):
    path = saved("1,5\n2,25\n")
    assert read_data(path, decimal="comma").tolist() == [1.5, 2.25]
    assert read_data(path, decimal="point").tolist() == [[1, 5], [2, 25]]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("1,5\n2,25\n", "one number or two"),
        ("0,1\n0.5,1.5\n2.5,3.5\n", "column numbers"),
        ("O.5\n1.5\n2.5\n", "line 1"),
        ("#N/A\n1.5\n2.5\n", "line 1"),
        ("1.5\n\n2.5\n3.5\n", "line 2 is empty"),
        ("1.5\n2.5\n\n3.5\n", "line 3 is empty"),
        ("signal [V]\n\n2.5\n3.5\n", "line 2 is empty"),
        ('""\n2.5\n3.5\n', "line 1 is empty"),
        ('1.5\n""\n2.5\n""\n3.5\n', "line 2 is empty"),
        ("1.5 2\n3\n4 5\n", "line 2"),
        ("signal\n", "no numbers"),
        ("".join(f"{t}.5 1\n" for t in range(9)), "only rises"),
        ("1 2 3\n4 5 6\n", "one signal"),
    ],
)
def test_no_sample_is_dropped_or_guessed(saved, content, cause):
    with pytest.raises(ct.InputError, match=cause):
        read_data(saved(content), signal=True)


def test_empty_cells_under_a_title_or_the_last_sample_shift_nothing(saved):
    assert read_data(saved('Run of May\n""\n2.5\n3.5\n')).tolist() == [2.5, 3.5]
    assert read_data(saved('signal\n2.5\n3.5\n""\n""\n')).tolist() == [2.5, 3.5]


def test_double_spaced_lines_are_no_gaps(saved):
    assert read_data(saved("1.5\r\r\n2\r\r\n3\r\r\n")).tolist() == [1.5, 2, 3]
    assert read_data(saved("Run of Monday\n\n1.5\n2\n")).tolist() == [1.5, 2]


@pytest.mark.parametrize("column", [-1, 0, 3, "+1"])
def test_a_column_number_is_taken_as_written(saved, column):
    with pytest.raises(ct.InputError, match="no columns"):
        read_data(saved("1.5 2\n3 4\n"), columns=column)


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*'012.,;\t \n\n"#-j()', "x", "amplitude", "frame", "nan"])))
def test_any_text_is_read_or_refused(saved, pieces):
    path = saved("".join(pieces))
    with suppress(ct.InputError):
        assert np.isfinite(read_data(path)).all()
    with suppress(ct.InputError):
        assert len(read_spikes(path)) <= pieces.count("\n") + 1


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    write_table(tmp_path / "t.csv", {"=name": ["=1+1", 'a,"b"\nc', "-x"], "n": [-1.5, np.nan, 2]})
    with open(tmp_path / "t.csv", newline="") as file:
        rows = list(csv.reader(file))
    assert rows == [["'=name", "n"], ["'=1+1", "-1.5"], ['a,"b"\nc', ""], ["'-x", "2"]]


def test_output_follows_a_link_and_keeps_the_mode(tmp_path):
    (tmp_path / "real.csv").touch(0o600)
    (tmp_path / "link.csv").symlink_to("real.csv")
    write_table(tmp_path / "link.csv", {"n": [1]})
    assert (tmp_path / "real.csv").read_text() == "n\n1\n"
    assert (tmp_path / "real.csv").stat().st_mode & 0o777 == 0o600


def test_the_public_decay_signal(public_data):
    path = public_data / "phosphorus" / "fid.txt"
    np.testing.assert_array_equal(read_data(path, signal=True), np.loadtxt(path) @ [1, 1j])


@pytest.mark.parametrize(
    "units", ["s,V,V", "(ms),[mV],[mV]", "Second,Volt,Volt", "s,,", ",au,a.u."]
)
@pytest.mark.parametrize("title", ["", "Scope 3\n"])
def test_a_line_of_units_under_the_names(tmp_path, title, units):
    path = tmp_path / "trace.csv"
    path.write_text(f"{title}time,real,imag\n{units}\n0,1.5,-2\n1,0.25,3\n")
    assert ct.read_data(path).tolist() == [1.5 - 2j, 0.25 + 3j]
    assert ct.read_data(path, columns="time").tolist() == [0, 1]


def test_units_on_their_own_line_count_and_a_title_is_not_taken_for_names(tmp_path):
    path = tmp_path / "spikes.csv"
    path.write_text("x,y,intensity\nnm,um,counts\n150,0.25,7\n")
    assert ct.read_spikes(path, pixel_size=100).points.tolist() == [[2, 1]]
    path.write_text("Run A, sample B\nx,a\n0.5,7\n")
    assert ct.read_spikes(path).amplitudes.tolist() == [7]


def test_a_dash_under_the_names_may_be_a_missing_sample(tmp_path):
    path = tmp_path / "trace.csv"
    path.write_text("time,real,imag\ns,-,-\n0,1.5,-2\n1,0.25,3\n")
    with pytest.raises(ct.InputError, match="line 2"):
        ct.read_data(path)


def test_missing_values_are_written_as_empty_cells(tmp_path):
    masked = np.ma.array([1.5, 2.5], mask=[False, True])
    columns = {"a": masked, "b": [np.float32("nan"), 1], "name": ["caf\udce9", None]}
    ct.write_table(tmp_path / "a.csv", columns)
    assert (tmp_path / "a.csv").read_text().splitlines() == ["a,b,name", r"1.5,,caf\udce9", ",1,"]

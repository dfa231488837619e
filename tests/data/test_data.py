import gzip
import hashlib
import struct
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest

import spikeport
from spikeport.data import downloads
from spikeport.data.loading import load_data

X, Y = [[0.5, -1.25], [2.0, 0.003]], [[1], [0]]


@pytest.mark.parametrize(
    ("split", "digest"),
    [
        ("train", "3dcfbb1895fd5f75"),
        ("validation", "03d1c9e01d7b2ab9"),
        ("test", "01e8a4f15d4b0d4d"),
    ],
)
def test_yin_yang_is_the_published_data(split, digest):
    """The digests were taken from the authors' .npy files."""
    x, y = spikeport.yin_yang(split)
    content = x.astype("<f8").tobytes() + y.astype("<i8").tobytes()
    assert hashlib.sha256(content).hexdigest()[:16] == digest


def from_text(tmp_path, text, target=None):
    (tmp_path / "data.csv").write_bytes(text.encode())
    return load_data(tmp_path / "data.csv", target).test


@pytest.mark.parametrize(
    "text",
    [
        "a,b,label\n0.5,-1.25,1\n2,3e-3,0\n",
        "\ufeffa;b;Label\r\n0,5;-1,25;1\r\n2;0,003;0\r\n",
        "LABEL\ta\tb\n1\t0.5\t-1.25\n0\t2\t0.003",
        "My data, exported today\n\na,b,label\n\n0.5,-1.25,1\n,,\n2,0.003,0\n\n",
        "Title,,\na,b,label,\n0.5,-1.25,1,\n2,0.003,0,\n",
        ",a,b,label\n0,0.5,-1.25,1\n1,2,0.003,0\n",
        "Unnamed: 0,0,1,label\n7,0.5,-1.25,1\n3,2,0.003,0\n",
        '"a", "b", "label"\n"0,5", "−1,25", "1"\n"2", "0,003", "0"\n',
        "# a b label\n0.5 -1.25 1\n2   0.003 0\n",
        "a,b,label,notes\n0.5,-1.25,1,\n# a note,,,\n2,0.003,0,\n",
        "sep=;\na;b;label\nmm;mm;class\n0.5;-1.25;1\n2;0.003;0\n",
    ],
)
def test_csv_as_people_save_it(tmp_path, text):
    samples = from_text(tmp_path, text)
    assert (samples.rows().tolist(), samples.targets.tolist()) == (X, Y)


@pytest.mark.parametrize(
    ("text", "target"), [("0.5,-1.25,1\n2,0.003,0", "3"), ("a,Y,b\n0.5,1,-1.25\n2,0,0.003", "y")]
)
def test_target_columns(tmp_path, text, target):
    samples = from_text(tmp_path, text, target)
    assert (samples.rows().tolist(), samples.targets.tolist()) == (X, Y)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no row of numbers"),
        ("a,b,label\n", "no row of numbers"),
        ("a,b,label\n0,,1\n1,2,0", "line 2, column 'b' is ''"),
        ("a,b,label\nnan,nan,1\n1,2,0", "line 2, column 'a' is 'nan'"),
        ("a,b,label\n#DIV/0!,2,1\n1,2,0", "line 2, column 'a' is '#DIV/0!'"),
        ("1,2,0\n#N/A,2,1", "line 2, column 1 is '#N/A'"),
        ("a,b,label\n1,2,\n1,2,", "line 2 has no label"),
        ("a,b,label\n1,2,0\n1,2,cat", "line 3 has the label 'cat'"),
        ("a,b,label\n1,2,cat\n1,2,#N/A", "line 3 has no label"),
        ("a,b,label\n1,2,gr\ufffdn", "line 2 .* not UTF-8"),
        ("a,b,label\n1,2 kg,0\n1,3 kg,1", "line 2, column 'b' is '2 kg'"),
        ("sample,neuron,time,label\n0,n1,2,0", "has text in neuron"),
        ("a,b,label\n1,2,0\n1,2", "line 3 has 2 cells"),
        ("a,b,label\n0,5,1,5,1", "5 cells, but the header above it has 3"),
        ("a;b\n1,234;5\n2;12,500", "'1,234', and it is unclear"),
        ("a;b\n1,25;5\n2;1.5", "unclear"),
        ("0,1,2\n0.5,1,2", "header or a sample"),
    ],
)
def test_what_is_ambiguous_or_damaged_is_named(tmp_path, text, message):
    with pytest.raises(spikeport.InputError, match=message):
        from_text(tmp_path, text)


def idx_bytes(array):
    header = struct.pack(f">2xBB{array.ndim}I", 8, array.ndim, *array.shape)
    return header + array.astype(np.uint8).tobytes()


IMAGES, LABELS = np.arange(12).reshape(3, 2, 2) * 20, np.array([2, 0, 1])
CONTENTS = [idx_bytes(array) for array in (IMAGES, LABELS, IMAGES[:2], LABELS[:2])]


@pytest.fixture
def idx_folder(tmp_path):
    (tmp_path / "idx").mkdir()
    for name, content in zip(downloads.FILES, CONTENTS, strict=True):
        (tmp_path / "idx" / name).write_bytes(gzip.compress(content))
    return tmp_path / "idx"


def test_idx_images_are_flattened_and_scaled(idx_folder):
    data = load_data(idx_folder)
    assert data.test.rows() == pytest.approx(IMAGES.reshape(3, 4) / 255)
    assert (data.test.targets[:, 0].tolist(), len(data.train)) == ([2, 0, 1], 2)
    (idx_folder / downloads.FILES[0]).write_bytes(gzip.compress(CONTENTS[0][:-1]))
    with pytest.raises(spikeport.InputError, match="promises 12 bytes"):
        load_data(idx_folder)


@pytest.fixture
def server(idx_folder, tmp_path, monkeypatch):
    """Serves the small IDX files on loopback, under the name `mnist`."""
    own = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=idx_folder))
    threading.Thread(target=own.serve_forever, args=(0.01,), daemon=True).start()
    digests = tuple(hashlib.sha256(content).hexdigest() for content in CONTENTS)
    served = downloads.DataSet(f"http://127.0.0.1:{own.server_port}/", digests)
    monkeypatch.setitem(downloads.DATA_SETS, "mnist", served)
    monkeypatch.setenv("SPIKEPORT_DATA", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield own
    stop(own)


def stop(server):
    server.shutdown()
    server.server_close()


def test_named_data_downloads_once(server):
    first = load_data("mnist").test.rows()
    stop(server)
    assert np.array_equal(load_data("MNIST").test.rows(), first)
    assert first.shape == (3, 4)


def test_a_wrong_download_is_not_kept(server, tmp_path, monkeypatch):
    wrong = replace(downloads.DATA_SETS["mnist"], sha256=("0" * 64,) * 4)
    monkeypatch.setitem(downloads.DATA_SETS, "mnist", wrong)
    with pytest.raises(spikeport.InputError, match="checksum"):
        load_data("mnist")
    assert not list((tmp_path / "cache" / "mnist").iterdir())


def test_without_a_network_the_error_says_what_to_put_where(server, tmp_path):
    stop(server)
    with pytest.raises(spikeport.InputError) as error:
        load_data("mnist")
    assert all(str(own) in str(error.value) for own in (*downloads.FILES, tmp_path / "cache"))


@pytest.mark.parametrize(
    "text",
    [
        "who,a,b,label,remarks\nAda,1,2,up,checked\nBo,3,4,down,\n",
        "a;remarks;b;label\n1;fine, I think;2;up\n3;;4;down\n",
    ],
)
def test_columns_of_text_are_left_out_with_a_warning(tmp_path, text):
    (path := tmp_path / "data.csv").write_text(text)
    samples = load_data(path).test
    assert (samples.x.tolist(), samples.columns) == ([[1, 2], [3, 4]], ("a", "b"))
    assert [samples.class_names[int(k)] for k in samples.y.ravel()] == ["up", "down"]
    assert "remarks of" in samples.warnings[0]


def test_a_damaged_first_cell_does_not_make_its_column_a_remark(tmp_path):
    (path := tmp_path / "data.csv").write_text("a,b,label\nabout 1,2,0\n3,4,1\n")
    with pytest.raises(spikeport.InputError, match="line 2, column 'a' is 'about 1'"):
        load_data(path)

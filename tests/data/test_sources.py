import hashlib
import io
import tarfile
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from lightning_attnsent import UserError
from lightning_attnsent.data.published import Imdb, UciSentences, YelpReviews
from lightning_attnsent.data.sources import InMemory, OwnFiles, Sample

SENTENCES = 'He said "great\t1\nodd\x85break\t0\n'.encode()
YELP = {
    "yelp_review_full_csv/train.csv": b'"5","Good\\nvery \\""good\\"""\n"1","Bad"\n',
    "yelp_review_full_csv/test.csv": b'"3","NA"\n',
}


def sha256(content):
    return hashlib.sha256(content).hexdigest()


def tar(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


@pytest.fixture
def host(tmp_path, monkeypatch):
    """A folder, and the local address that serves it."""
    monkeypatch.setenv("ATTNSENT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (folder := tmp_path / "served").mkdir()
    server = ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)
    )
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield folder, f"http://127.0.0.1:{server.server_port}"
    server.shutdown()
    server.server_close()


def test_a_download_is_parsed_and_then_comes_from_the_cache(host):
    folder, url = host
    (folder / "yelp.tgz").write_bytes(archive := tar(YELP))
    source = YelpReviews(f"{url}/yelp.tgz", sha256(archive), [2, 1])
    corpus = source.load()
    (folder / "yelp.tgz").unlink()
    assert source.load() == corpus
    assert (corpus.train.texts, corpus.train.labels) == (['Good\nvery "good"', "Bad"], ["5", "1"])
    assert (corpus.test.texts, corpus.caveats) == (["NA"], [])


@pytest.mark.parametrize(
    "served", [b"<html>Sign in</html>", tar(YELP)[:60], None], ids=["page", "cut", "missing"]
)
@pytest.mark.parametrize("kind", [YelpReviews, UciSentences])
def test_a_bad_download_is_not_cached_and_the_error_says_where_to_put_the_file(
    host, tmp_path, kind, served
):
    folder, url = host
    if served:
        (folder / "set.zip").write_bytes(served)
    with pytest.raises(UserError, match=r"Save that file as .*downloads.set\.zip.*data\.path"):
        kind(f"{url}/set.zip", sha256(SENTENCES), [2]).load()
    assert not [p for p in (tmp_path / "cache/downloads").iterdir() if p.suffix != ".lock"]


def test_a_file_placed_by_hand_works_and_uci_rows_end_at_newlines_only(host, tmp_path):
    (tmp_path / "cache/downloads").mkdir(parents=True)
    with zipfile.ZipFile(tmp_path / "cache/downloads/uci.zip", "w") as archive:
        archive.writestr("sentiment labelled sentences/yelp_labelled.txt", SENTENCES)
    corpus = UciSentences(f"{host[1]}/uci.zip", sha256(SENTENCES), [2]).load()
    assert corpus.train.texts == ['He said "great', "odd\x85break"]
    assert corpus.train.labels == ["positive", "negative"]


def test_an_archive_reads_as_its_folder_and_writes_nothing(tmp_path):
    files = {
        f"aclImdb/{part}/1_7.txt": f"{part}<br />x".encode()
        for part in ("train/pos", "train/neg", "test/pos", "train/unsup")
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_bytes(content)
    (tmp_path / "imdb.tar.gz").write_bytes(tar(files | {str(tmp_path / "outside.txt"): b"x"}))
    packed, unpacked = (
        Imdb("", "", [25000, 25000], tmp_path / n).load() for n in ("imdb.tar.gz", "aclImdb")
    )
    assert packed == unpacked and packed.train.texts == ["train/neg\nx", "train/pos\nx"]
    assert "not the official" in packed.caveats[0]
    assert not (tmp_path / "outside.txt").exists()


@pytest.mark.parametrize("member", ["yelp_labelled.txt", "imdb_labelled.txt"])
def test_the_real_uci_files_have_1000_rows(real_data, member):
    corpus = UciSentences("", "", [1000], real_data / "uci", member).load()
    assert corpus.train.labels.count("positive") == corpus.train.labels.count("negative") == 500


def test_the_corpus_cache_tells_the_members_of_an_archive_apart(tmp_path):
    (tmp_path / "uci.tgz").write_bytes(tar({"a.txt": b"First\t1\n", "b.txt": b"Second\t0\n"}))
    found = [UciSentences("", "", [1], tmp_path / "uci.tgz", m).load() for m in ("a.txt", "b.txt")]
    assert [corpus.train.texts for corpus in found] == [["First"], ["Second"]]


def test_only_a_built_in_set_with_nothing_of_the_users_is_public(tmp_path):
    (path := tmp_path / "mine.txt").write_bytes(SENTENCES)
    assert Sample().load().public and UciSentences("", "", [2], path).load().public
    private = [Sample(unlabelled_path=path), UciSentences("", "", [1000], path), OwnFiles(path)]
    assert not any(source.load().public for source in private)


def test_unlabelled_texts_come_from_their_file_from_rows_without_a_label_and_from_imdb(tmp_path):
    (more := tmp_path / "more.txt").write_text("One\n\nTwo\n")
    (rows := tmp_path / "rows.csv").write_text("text,label\nFine,1\nThree,\nDropped,3\n")
    (imdb := tmp_path / "imdb.tgz").write_bytes(tar({"a/train/unsup/0_0.txt": b"Four<br />x"}))
    own = OwnFiles(rows, label_map={3: None}, unlabelled_path=more)
    assert list(own.unlabelled()) == ["One", "Two", "Three"]
    assert list(Sample(unlabelled_path=imdb).unlabelled()) == ["Four\nx"]
    assert list(Imdb("", "", [], imdb, unlabelled_path=more).unlabelled())[1:] == ["Two", "Four\nx"]
    assert own.has_labels and not OwnFiles(None, unlabelled_path=more).has_labels


def test_rows_in_memory_read_as_a_file_of_them(tmp_path):
    (path := tmp_path / "rows.csv").write_text("text,label\n Fine ,1\n,0\nOdd,\nDull,0\nOk,1.0\n")
    source = InMemory([" Fine ", "", "Odd", "Dull", "Ok"], [1, 0, None, 0, 1.0])
    assert source.load() == OwnFiles(path).load()
    assert list(source.unlabelled()) == ["Odd"]


def test_several_files_each_with_a_label_map(tmp_path):
    (old := tmp_path / "old.csv").write_text("text,label\nFine,1\nDull,0\n")
    (new := tmp_path / "new.csv").write_text("review,stars\nSo-so,3\nAwful,1\n")
    label_map = {0: "bad", 1: "good", "new.csv": {1: "Bad", 3: None}}
    source = OwnFiles([old, new], label_map=label_map, val_path=old)
    corpus = source.load()
    assert (corpus.train.labels, corpus.val.labels) == (["good", "bad", "bad"], ["good", "bad"])
    assert (corpus.train.rows, corpus.train.files[2], source.name) == (
        [1, 2, 2],
        str(new),
        "old+new",
    )
    with pytest.raises(UserError, match="no file has that name"):
        OwnFiles(old, label_map=label_map).load()

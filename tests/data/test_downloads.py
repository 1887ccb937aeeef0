import hashlib
import http.server
import threading

import pytest
from helpers import public_data, write

import stylekit
from stylekit_plugins.datasets import public

CONTENT = b"a line\n" * 5000
DIGEST = hashlib.sha256(CONTENT).hexdigest()


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves `server.answer(path)`, and cuts the connection after `server.cut` bytes."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.asked.append(self.path)
            body = self.server.answer(self.path)
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[: self.server.cut])

    monkeypatch.setenv("STYLEKIT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.cut, server.answer = [], None, lambda _: CONTENT
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_a_file_is_fetched_once(server):
    for _ in range(2):
        assert stylekit.download(server.url, DIGEST, "corpus/a.txt").read_bytes() == CONTENT
    assert len(server.asked) == 1


@pytest.mark.parametrize("fault", ["cut", "changed"])
def test_a_bad_download_leaves_nothing_and_can_be_tried_again(server, tmp_path, fault):
    server.cut, server.answer = 100 if fault == "cut" else None, lambda _: CONTENT[::-1]
    with pytest.raises(stylekit.StylekitError, match=r"(?s)Cannot download.*STYLEKIT_DATA"):
        stylekit.download(server.url, DIGEST, "corpus/a.txt")
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]
    server.cut, server.answer = None, lambda _: CONTENT
    assert stylekit.download(server.url, DIGEST, "corpus/a.txt").read_bytes() == CONTENT


def test_the_data_folder_comes_first_and_is_checked(server, tmp_path, monkeypatch):
    monkeypatch.setenv("STYLEKIT_DATA", str(tmp_path))
    local = write(tmp_path / "corpus/a.txt", CONTENT)
    assert stylekit.download(server.url, DIGEST, "corpus/a.txt") == local
    write(local, "other")
    with pytest.raises(stylekit.StylekitError, match="checksum differs"):
        stylekit.download(server.url, DIGEST, "corpus/a.txt")
    assert not server.asked


def test_a_corpus_is_fetched_from_its_pinned_commit(server, monkeypatch):
    folder = public_data("Shakespearizing-Modern-English")
    expected = public.Shakespeare().load()
    prefix = f"/harsh19/{folder.name}/e2669eadf12b59573847ac725ce6ce685eff528d/"
    server.answer = lambda path: (folder / path.removeprefix(prefix)).read_bytes()
    monkeypatch.setattr(public, "SERVER", server.url)
    monkeypatch.delenv("STYLEKIT_DATA")
    assert public.Shakespeare().load() == expected
    assert len(server.asked) == 6

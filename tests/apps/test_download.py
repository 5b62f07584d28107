import hashlib
import io
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from programs import ProgramTest, cifar_files


def archive_of(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, contents in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(contents)
            archive.addfile(entry, io.BytesIO(contents))
    return buffer.getvalue()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        body = self.server.archive
        self.send_response({"/moved": 302, "/absent": 404}.get(self.path, 200))
        self.send_header("Location", "/archive")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if self.path == "/cut" else body)

    def log_message(self, *_):
        pass


class Download(ProgramTest):
    def setUp(self):
        super().setUp()
        self.server = HTTPServer(("127.0.0.1", 0), Handler)
        self.server.requests = []
        self.server.archive = archive_of({f"batches/{name}": data for name, data in cifar_files().items()})
        threading.Thread(target=self.server.serve_forever, args=[0.01]).start()
        self.addCleanup(self.server.server_close)
        self.addCleanup(self.server.shutdown)
        self.address = f"http://127.0.0.1:{self.server.server_port}"

    def fetch(self, path, missing_bytes=0, status=0):
        archive = self.server.archive
        expected = [hashlib.md5(archive).hexdigest(), len(archive) - missing_bytes]
        return self.run_program("tests/fetch_archive", self.address + path, *expected, "new", status=status)

    def test_a_redirected_archive_is_unpacked_and_trains(self):
        self.fetch("/moved")
        self.assertEqual(
            {path.name: path.read_bytes() for path in (self.folder / "new").iterdir()}, cifar_files()
        )
        self.assertIn("40 training", self.train("--data", "new"))

    def test_entries_stay_inside_the_folder(self):
        self.server.archive = archive_of({"../outside": b"x"})
        self.fetch("/archive")
        self.assertFalse((self.folder / "outside").exists())
        self.assertEqual(self.read("new/outside"), b"x")

    def test_an_answer_that_is_too_long_is_refused(self):
        self.assertIn("longer than the expected", self.fetch("/archive", missing_bytes=1, status=1).stderr)

    def test_a_failed_download_leaves_nothing(self):
        for path, message, status in [
            ("/archive", "MD5", 2),
            ("/absent", "404", 1),
            ("/cut", "cannot download", 1),
        ]:
            with self.subTest(path):
                flags = ["--data", "new", "--download", "--download-url", self.address + path]
                self.assert_refused(flags, message, status)
                self.assertEqual(list(self.folder.glob("new/**/*")), [])

    def test_each_trainer_asks_for_its_own_files_and_checks_them(self):
        for program, name in {
            "train_mnist": "train-images-idx3-ubyte.gz",
            "train_bart": "train.de.gz",
        }.items():
            flags = ["--data", "new", "--download", "--download-url", self.address]
            self.assert_refused(flags, "MD5", program=f"bin/{program}")
            self.assertEqual(self.server.requests[-1], f"/{name}")
            self.assertEqual(list(self.folder.glob("new/**/*")), [])

    def test_data_that_is_there_is_not_fetched(self):
        self.train("--download", "--download-url", self.address + "/archive")
        self.assertEqual(self.server.requests, [])

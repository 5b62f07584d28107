import contextlib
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
    """/drops ends each answer early, and /no-ranges and /busy fail once. /dies does not recover."""

    def do_GET(self):
        is_first = self.path not in self.server.requests
        self.server.requests.append(self.path)
        start = int(self.headers.get("Range", "bytes=0-")[6:-1]) * (self.path != "/no-ranges")
        body = self.server.archive[start:]
        faults = {"/moved": 302, "/absent": 404, "/busy": is_first and 503, "/dies": not is_first and 403}
        status = faults.get(self.path.split("?")[0]) or (206 if start else 200)
        self.send_response(status)
        self.send_header("Location", "/archive")
        self.send_header("Content-Range", f"bytes {start}-{start + len(body) - 1}/{start + len(body)}")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        is_cut = self.path in ("/drops", "/dies") or (self.path == "/no-ranges" and is_first)
        if status < 300:
            self.server.sent += len(part := body[:10_000] if is_cut else body)
            with contextlib.suppress(ConnectionError):
                self.wfile.write(part)

    def log_message(self, *_):
        pass


class Download(ProgramTest):
    def setUp(self):
        super().setUp()
        self.server = HTTPServer(("127.0.0.1", 0), Handler)
        self.server.requests, self.server.sent = [], 0
        self.server.archive = archive_of({f"batches/{name}": data for name, data in cifar_files().items()})
        threading.Thread(target=self.server.serve_forever, args=[0.01]).start()
        self.addCleanup(self.server.server_close)
        self.addCleanup(self.server.shutdown)
        self.address = f"http://127.0.0.1:{self.server.server_port}"

    def fetch(self, path, *mirrors, missing_bytes=0, status=0):
        archive = self.server.archive
        expected = [hashlib.md5(archive).hexdigest(), len(archive) - missing_bytes]
        urls = [self.address + each for each in (path, *mirrors)]
        return self.run_program("tests/fetch_archive", *expected, "new", *urls, status=status)

    def test_a_download_goes_on_where_it_was_dropped(self):
        self.fetch("/drops")
        self.assertEqual(
            (self.contents_of("new"), self.server.sent), (cifar_files(), len(self.server.archive))
        )

    def test_it_goes_on_in_a_later_run_or_from_a_mirror(self):
        self.assertIn("try again to go on from there", self.fetch("/dies", status=1).stderr)
        self.fetch("/absent", "/busy")
        self.assertEqual(
            (self.contents_of("new"), self.server.sent), (cifar_files(), len(self.server.archive))
        )

    def test_it_starts_again_if_the_server_or_the_partial_file_is_no_help(self):
        self.fetch("/no-ranges")
        self.write(f"new/{hashlib.md5(self.server.archive).hexdigest()}.mantissa-partial", "junk")
        self.fetch("/archive")
        self.assertEqual(self.contents_of("new"), cifar_files())

    def test_it_replaces_no_file(self):
        self.write("new/data_batch_2.bin", "mine")
        self.assertIn("data_batch_2.bin differs", self.fetch("/archive", status=1).stderr)
        self.assertEqual(self.read("new/data_batch_2.bin"), b"mine")

    def test_no_password_is_printed(self):
        secret = self.address.replace("//", "//me:secret@")
        for flags, status in (
            (["--download", "--download-url", secret + "/archive"], 2),
            (["--download", "--download-url", secret + "/absent?key=secret"], 1),
            (["--download-uri", secret], 2),
        ):
            result = self.run_program(self.trainer, "--data", "new", *flags, status=status)
            self.assertIn("127.0.0.1", result.stderr)
            self.assertNotIn("secret", result.stdout + result.stderr)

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

"""A real Orthanc and a real `spinemark serve`, each a process on loopback, and studies for them."""

import io
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from pydicom import uid
from pynetdicom import AE

from spinemark.reading.dicom.headers import read_header
from spinemark.reading.folders import File
from tests.support import dicom
from tests.support.clusters import wait_until

ORTHANC = shutil.which("Orthanc") or shutil.which("Orthanc", path="/usr/sbin")
PLUGINS = Path("/usr/share/orthanc/plugins")
NEEDS_ORTHANC = "needs Orthanc, and a C compiler to keep it on loopback"
HAS_ORTHANC = bool(ORTHANC and shutil.which("cc"))
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def dcmtk(program):
    """The path of one of DCMTK's programs. pynetdicom installs others of the same names."""
    return str(Path(shutil.which("dcmdump") or "dcmdump").with_name(program))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def listening_on(process):
    return {each.laddr.ip for each in process.net_connections() if each.status == psutil.CONN_LISTEN}


def study_of(scan, **attributes):
    """A scan as the images of a study of its own."""
    own = {"StudyInstanceUID": uid.generate_uid(), "FrameOfReferenceUID": uid.generate_uid()}
    usual = {"StudyDate": "20010203", "StudyTime": "120000", "AccessionNumber": "ACC-5521"}
    return dicom.series_of(scan, **own | usual | attributes)


def encoded(image):
    image.save_as(content := io.BytesIO(), enforce_file_format=True)
    return content.getvalue()


def put(images, inbox):
    """As if the images had been received."""
    for content in map(encoded, images):
        inbox.put(read_header(File.in_memory(Path("image"), content)), content)


def send(images, port, title="SENDER", called="SPINEMARK", tls=None):
    """Each image's status, or None if the call is not taken."""
    entity = AE(title)
    for kind, syntax in {(image.SOPClassUID, image.file_meta.TransferSyntaxUID) for image in images}:
        entity.add_requested_context(kind, syntax)
    association = entity.associate("127.0.0.1", port, ae_title=called, tls_args=tls and (tls, "127.0.0.1"))
    if not association.is_established:
        return None
    try:
        return [association.send_c_store(image).get("Status") for image in images]
    finally:
        association.release()


class Orthanc:
    def __init__(self, folder, spinemark_port, **settings):
        self.dicom_port, self.http_port, self.process = free_port(), free_port(), None
        self.destination = f"ORTHANC@127.0.0.1:{self.dicom_port}"
        folder.mkdir(parents=True, exist_ok=True)
        self.configuration = folder / "orthanc.json"
        self._loopback = folder / "loopback.so"
        source = Path(__file__).with_name("loopback.c")
        subprocess.run(["cc", "-shared", "-fPIC", "-o", self._loopback, source, "-ldl"], check=True)
        own = {
            "StorageDirectory": str(folder),
            "IndexDirectory": str(folder),
            "DicomPort": self.dicom_port,
            "HttpPort": self.http_port,
            "RemoteAccessAllowed": False,
            "SyncStorageArea": False,
            "Plugins": list(map(str, PLUGINS.glob("libOrthancDicomWeb.so"))),
            "DicomModalities": {"spinemark": ["SPINEMARK", "127.0.0.1", spinemark_port]},
        }
        self.configuration.write_text(json.dumps(own | settings))

    def __enter__(self):
        with self.configuration.with_suffix(".log").open("a") as log:
            confined = os.environ | {"LD_PRELOAD": str(self._loopback)}
            self.process = psutil.Popen([ORTHANC, self.configuration], stderr=log, stdout=log, env=confined)
        try:
            wait_until(self._is_up, 30)
            assert listening_on(self.process) == {"127.0.0.1"}
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def _is_up(self):
        with suppress(OSError):
            return self.ask("system")
        return False

    def fetch(self, path, body=None):
        with _DIRECT.open(f"http://127.0.0.1:{self.http_port}/{path}", body, timeout=120) as answer:
            return answer.read()

    def ask(self, path, body=None):
        return json.loads(self.fetch(path, body))

    def upload(self, contents):
        """Gives Orthanc's ID of the study."""
        (study,) = {self.ask("instances", content)["ParentStudy"] for content in contents}
        return study

    def forward(self, study):
        self.ask("modalities/spinemark/store", study.encode())

    def ours(self):
        """The ID of each instance that spinemark made."""
        query = {"Level": "Instance", "Query": {"Manufacturer": "spinemark"}}
        return self.ask("tools/find", json.dumps(query).encode())


@contextmanager
def service(folder, *options, port=0, wait_s=0.5):
    """Gives the process, which has a `port` and a `log`."""
    log = folder.with_suffix(".log")
    call = ["serve", "-o", folder, "--port", port, "--wait", wait_s, *options]
    with log.open("w") as stream:
        process = psutil.Popen(
            [sys.executable, "-m", "spinemark", *map(str, call)], stdout=stream, stderr=stream
        )
    try:
        wait_until(lambda: "listening" in log.read_text() or process.poll() is not None)
        assert process.poll() is None, log.read_text()
        process.port, process.log = int(re.search(r"listening on \S+:(\d+)", log.read_text())[1]), log
        yield process
    finally:
        with suppress(psutil.NoSuchProcess):
            process.kill()
        process.wait()

"""MinIO on loopback. It checks each request's signature and region, and honours conditional writes."""

import uuid
from contextlib import contextmanager

from tests.in_memory import folder_in_memory
from tests.servers import programs
from tests.servers.postgres import free_port

SECRET_KEY = "s3-secret-hunter2"
REGION = "eu-west-1"
"""Not the region that clients assume, so that one that is told none is refused."""


@contextmanager
def server():
    address = f"127.0.0.1:{free_port()}"
    settings = {"ROOT_USER": "tester", "ROOT_PASSWORD": SECRET_KEY, "SITE_REGION": REGION}
    settings |= {"UPDATE": "off", "BROWSER": "off", "CALLHOME_ENABLE": "off", "SCANNER_SPEED": "slowest"}
    variables = {f"MINIO_{name}": value for name, value in settings.items()}
    arguments = ["server", "--quiet", "--address", address, "--certs-dir", "certs", "data"]
    with (
        folder_in_memory("minio-") as folder,
        programs.running("minio", arguments, variables, folder, f"http://{address}/minio/health/cluster"),
    ):
        yield f"http://{address}"


class Bucket:
    def __init__(self, endpoint):
        import boto3

        self.name = f"b{uuid.uuid4().hex}"
        self.url = f"s3://{self.name}"
        self.place = {"endpoint": endpoint, "region": REGION}
        self.options = self.place | {"access_key_id": "tester", "secret_access_key": SECRET_KEY}
        self.client = boto3.client(
            "s3", REGION, endpoint_url=endpoint, aws_access_key_id="tester", aws_secret_access_key=SECRET_KEY
        )
        self.client.create_bucket(Bucket=self.name)

    def put(self, key, content):
        self.client.put_object(Bucket=self.name, Key=key, Body=content)

    def list(self, prefix=""):
        return [
            each["Key"] for each in self.client.list_objects_v2(Bucket=self.name, Prefix=prefix).get("Contents", [])
        ]

    def source(self, path, options=None, **keys):
        auth = {"access_key_id": "tester", "secret_access_key": "{{ secret:s3/key }}"}
        place = {"path": f"{self.url}/{path}", "options": self.place | (options or {})}
        return {"type": "s3", "auth": auth} | place | keys

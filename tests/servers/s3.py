"""moto's S3 server on loopback."""

import subprocess
import sys
import time
import uuid
from contextlib import contextmanager, suppress
from socket import create_connection

from tests.servers.postgres import free_port

SECRET_KEY = "s3-secret-hunter2"


@contextmanager
def server():
    port = free_port()
    command = [sys.executable, "-m", "moto.server", "--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None:
                with suppress(OSError), create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


class Bucket:
    def __init__(self, endpoint):
        import boto3

        self.name = f"b{uuid.uuid4().hex}"
        self.place = {"endpoint": endpoint, "region": "us-east-1"}
        self.options = self.place | {"access_key_id": "tester", "secret_access_key": SECRET_KEY}
        self.client = boto3.client(
            "s3", "us-east-1", endpoint_url=endpoint, aws_access_key_id="tester", aws_secret_access_key=SECRET_KEY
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
        place = {"path": f"s3://{self.name}/{path}", "options": self.place | (options or {})}
        return {"type": "s3", "auth": auth} | place | keys

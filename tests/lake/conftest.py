"""An embedded client, and moto's imitation of S3 on loopback."""

import logging
import os
import threading
import uuid

import boto3
import duckdb
import pytest
from moto.server import DomainDispatcherApplication, create_backend_app
from pyarrow import fs
from werkzeug.serving import make_server
from werkzeug.wrappers import Request, Response

import quantwire as qw

REGION = "us-east-1"


class Store:
    """A server that notes each request, and refuses it if `fault(request)` names an error."""

    def __init__(self):
        self._moto = DomainDispatcherApplication(create_backend_app)
        self.server = make_server("127.0.0.1", 0, self._answer, threaded=True)
        self.address = f"127.0.0.1:{self.server.port}"
        self.endpoint = f"http://{self.address}"
        self.requests, self.fault, self.bucket = [], None, None

    def _answer(self, environ, start_response):
        request = Request(environ)
        self.requests.append((request.method, request.path, request.args))
        if self.fault and (code := self.fault(request)):
            request.get_data()
            body = f"<Error><Code>{code}</Code><Message>on purpose</Message></Error>"
            return Response(body, 403, mimetype="text/xml")(environ, start_response)
        return self._moto(environ, start_response)

    def url(self, key):
        """Without an endpoint and a region, pyarrow would ask Amazon where the bucket is."""
        return (
            f"s3://{self.bucket}/{key}?endpoint_override={self.address}&scheme=http&region={REGION}"
        )

    def filesystem(self):
        return fs.S3FileSystem(endpoint_override=self.endpoint, region=REGION)

    def boto(self):
        return boto3.client("s3", endpoint_url=self.endpoint, region_name=REGION)

    def keys(self, prefix):
        """Those of the objects below a folder, less the ones that only mark folders."""
        pages = (
            self.boto().get_paginator("list_objects_v2").paginate(Bucket=self.bucket, Prefix=prefix)
        )
        keys = (item["Key"] for page in pages for item in page.get("Contents", ()))
        return [key.removeprefix(prefix) for key in keys if not key.endswith("/")]


@pytest.fixture(scope="session")
def running_store():
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    store = Store()
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith("AWS_") or name.lower().endswith("_proxy"):
                patch.delenv(name)
        for name, value in {
            "ACCESS_KEY_ID": "dummy",
            "SECRET_ACCESS_KEY": "dummy",
            "EC2_METADATA_DISABLED": "true",
            "ENDPOINT_URL": store.endpoint,
            "DEFAULT_REGION": REGION,
            "CONFIG_FILE": os.devnull,
            "SHARED_CREDENTIALS_FILE": os.devnull,
        }.items():
            patch.setenv(f"AWS_{name}", value)
        thread = threading.Thread(target=store.server.serve_forever)
        thread.start()
        yield store
        store.server.shutdown()
        thread.join()


@pytest.fixture
def store(running_store):
    """With a new `bucket`."""
    running_store.fault, running_store.bucket = None, f"b{uuid.uuid4().hex}"
    running_store.boto().create_bucket(Bucket=running_store.bucket)
    running_store.requests.clear()
    return running_store


@pytest.fixture
def c(tmp_path, monkeypatch):
    """A client, in an empty working directory."""
    monkeypatch.chdir(tmp_path)
    duckdb.sql("SET autoinstall_known_extensions = false")
    with qw.Client.embedded() as embedded:
        yield embedded

"""A web server, a hub and a bucket, each of which has all of the fixtures in the folder `all`."""

import os
import shutil
import sys
from pathlib import Path

import pytest
from conftest import FIXTURES, ROOT

sys.path.append(str(ROOT / "scripts/fixtures"))
from serving import Nginx, Seaweed


@pytest.fixture(scope="session")
def nginx(tmp_path_factory):
    root = tmp_path_factory.mktemp("served")
    shutil.copytree(FIXTURES, root / "all")
    shutil.copytree(ROOT / "tests/fixtures/zero", root / "all/zero")
    server = Nginx(tmp_path_factory.mktemp("nginx"), root)
    yield server
    server.stop()


@pytest.fixture(scope="session")
def seaweed(tmp_path_factory, nginx):
    if not Path(os.environ["CACHE"], "seaweed/bin/weed").exists():
        pytest.skip("SeaweedFS is not installed")
    server = Seaweed(tmp_path_factory.mktemp("seaweed"))
    try:
        server.upload(nginx.root / "all", "test/all")
        yield server
    finally:
        server.stop()


@pytest.fixture
def web(nginx, monkeypatch, tmp_path):
    """nginx with no fault and an empty log, and an environment that leads to no other server."""
    for name in list(os.environ):
        if name.startswith(("AWS_", "HF_", "HUGGING_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HF_ENDPOINT", f"{nginx.url}/hub/")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
    monkeypatch.setenv("AWS_ENDPOINT_URL", nginx.url)
    monkeypatch.setenv("CURL_CA_BUNDLE", str(nginx.home / "certificate.pem"))
    nginx.requests()
    for setting in (nginx.home / "settings").iterdir():
        setting.unlink()
    return nginx


@pytest.fixture
def bucket(web, seaweed, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", seaweed.url)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "owner")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", seaweed.SECRET)
    return seaweed


@pytest.fixture(params=["web", "hub", "s3"])
def place(request, web):
    """The address of the folder `all`."""
    if request.param == "s3":
        request.getfixturevalue("bucket")
    return {"web": f"{web.url}/files/all", "hub": "hf://test/all", "s3": "s3://test/all"}[
        request.param
    ]
